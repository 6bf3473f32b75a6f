package schemafile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/big"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.starlark.net/starlark"
)

// jsonReader turns JSON into Starlark values. Starlark's own cannot give decimals.
type jsonReader struct {
	decimals bool
	text     bytes.Buffer
	decoder  jsontext.Decoder
	names    map[string]starlark.Value // of members, by their JSON text
}

func (r *jsonReader) read(text string) (starlark.Value, error) {
	r.text.Reset()
	r.text.WriteString(text)
	r.decoder.Reset(&r.text, jsontext.AllowDuplicateNames(true))
	value, err := r.readValue()
	if err != nil {
		return nil, fmt.Errorf("it is not JSON: %w", err)
	}
	if _, err := r.decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errors.New("it is not JSON: more follows its first value")
	}
	return value, nil
}

func (r *jsonReader) readValue() (starlark.Value, error) {
	token, err := r.decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '{':
		return r.readObject()
	case '[':
		return r.readArray()
	case '"':
		return starlark.String(token.String()), nil
	case '0':
		return r.readNumber(token.String())
	case 'n':
		return starlark.None, nil
	}
	return starlark.Bool(token.Bool()), nil
}

func (r *jsonReader) readObject() (starlark.Value, error) {
	object := new(starlark.Dict)
	for r.decoder.PeekKind() != '}' {
		name, err := r.readName()
		if err != nil {
			return nil, err
		}
		value, err := r.readValue()
		if err != nil {
			return nil, err
		}
		_ = object.SetKey(name, value) // Any string is a fit key.
	}
	_, err := r.decoder.ReadToken()
	return object, err
}

// maxNames keeps payloads whose names are data from filling memory.
const maxNames = 256

// readName makes each member's name once, since most payloads repeat a few.
func (r *jsonReader) readName() (starlark.Value, error) {
	quoted, err := r.decoder.ReadValue()
	if name := r.names[string(quoted)]; name != nil || err != nil {
		return name, err
	}
	if r.names == nil || len(r.names) == maxNames {
		r.names = map[string]starlark.Value{}
	}
	text, err := jsontext.AppendUnquote(nil, quoted)
	name := starlark.String(text)
	r.names[string(quoted)] = name
	return name, err
}

func (r *jsonReader) readArray() (starlark.Value, error) {
	var items []starlark.Value
	for r.decoder.PeekKind() != ']' {
		item, err := r.readValue()
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	_, err := r.decoder.ReadToken()
	return starlark.NewList(items), err
}

func (r *jsonReader) readNumber(text string) (starlark.Value, error) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return starlark.MakeInt64(n), nil
	}
	if !strings.ContainsAny(text, ".eE") {
		n, _ := new(big.Int).SetString(text, 10)
		return starlark.MakeBigInt(n), nil
	}
	if r.decimals {
		return parseDecimal(text)
	}
	x, err := strconv.ParseFloat(text, 64)
	return starlark.Float(x), err
}
