package schemafile

import (
	"bytes"
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.starlark.net/starlark"
)

// jsonReader turns JSON into Starlark values. Starlark's own cannot give decimals.
//
// An audit reads a document again for each record that changes it, so most of its time would go here. A
// library checks the text, unless this program wrote it, and the rest of this file relies on that.
type jsonReader struct {
	decimals bool
	// trusts says that this program wrote all the text.
	trusts  bool
	buffer  bytes.Buffer
	checker jsontext.Decoder

	text string // being read
	at   int
	// items has those of the arrays that are being read.
	items []starlark.Value
	// dicts has some that were made earlier, of which the first few are in use.
	dicts      []*starlark.Dict
	dictsInUse int
	// names has some members' names that were read earlier, by a hash of how they start.
	names [256]struct {
		quoted string
		name   starlark.Value
	}
}

// newDict spares the allocator, since even an empty dict takes half a kilobyte.
func (r *jsonReader) newDict() *starlark.Dict {
	const mostKept = 1024
	if r.dictsInUse == mostKept {
		return new(starlark.Dict)
	}
	if r.dictsInUse == len(r.dicts) {
		r.dicts = append(r.dicts, new(starlark.Dict))
	}
	r.dictsInUse++
	return r.dicts[r.dictsInUse-1]
}

// recycle takes back the dicts that have been given out. It is called between handlers, which have
// nowhere to keep a value.
func (r *jsonReader) recycle() {
	for _, dict := range r.dicts[:r.dictsInUse] {
		*dict = starlark.Dict{}
	}
	r.dictsInUse = 0
}

func (r *jsonReader) read(text string) (starlark.Value, error) {
	text = strings.TrimPrefix(text, "\ufeff")
	if !r.trusts {
		if err := r.check(text); err != nil {
			return nil, fmt.Errorf("it is not JSON: %w", err)
		}
	}
	r.text = text
	r.at = 0
	return r.readValue()
}

// In UTF-8, all that the second option allows is the escape of half a surrogate pair, which reads as U+FFFD.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

func (r *jsonReader) check(text string) error {
	if !utf8.ValidString(text) {
		return errors.New("it is not UTF-8")
	}
	r.buffer.Reset()
	r.buffer.WriteString(text)
	r.checker.Reset(&r.buffer, lenient)
	if _, err := r.checker.ReadValue(); err != nil {
		return err
	}
	if strings.TrimLeft(text[r.checker.InputOffset():], " \t\r\n") != "" {
		return errors.New("more follows its first value")
	}
	return nil
}

// peek returns the first byte of the next token. In valid text, commas and colons say no more than spaces do.
func (r *jsonReader) peek() byte {
	for at := r.at; ; at++ {
		if c := r.text[at]; c > ' ' && c != ',' && c != ':' {
			r.at = at
			return c
		}
	}
}

func (r *jsonReader) readValue() (starlark.Value, error) {
	switch r.peek() {
	case '{':
		return r.readObject()
	case '[':
		return r.readArray()
	case '"':
		return r.readString(), nil
	case 'n':
		r.at += len("null")
		return starlark.None, nil
	case 't':
		r.at += len("true")
		return starlark.True, nil
	case 'f':
		r.at += len("false")
		return starlark.False, nil
	}
	return r.readNumber()
}

func (r *jsonReader) readObject() (starlark.Value, error) {
	object := r.newDict()
	for r.at++; r.peek() != '}'; {
		name := r.readName()
		value, err := r.readValue()
		if err != nil {
			return nil, err
		}
		_ = object.SetKey(name, value) // Any string is a fit key.
	}
	r.at++
	return object, nil
}

func (r *jsonReader) readArray() (starlark.Value, error) {
	first := len(r.items)
	for r.at++; r.peek() != ']'; {
		item, err := r.readValue()
		if err != nil {
			return nil, err
		}
		r.items = append(r.items, item)
	}
	r.at++
	items := make([]starlark.Value, len(r.items)-first, len(r.items)-first+1) // A handler often appends one.
	copy(items, r.items[first:])
	r.items = r.items[:first]
	return starlark.NewList(items), nil
}

func (r *jsonReader) readString() starlark.Value {
	text, start, escaped := r.text, r.at, false
	end := start + 1
	for ; text[end] != '"'; end++ {
		if text[end] == '\\' {
			escaped = true
			end++
		}
	}
	r.at = end + 1
	if escaped {
		unquoted, _ := jsontext.AppendUnquote(nil, text[start:r.at]) // It reports only half a surrogate pair.
		return starlark.String(unquoted)
	}
	return starlark.String(text[start+1 : end])
}

// readName spares an allocation for a name that has come before, as most have.
func (r *jsonReader) readName() starlark.Value {
	rest := r.text[r.at:]
	known := &r.names[(rest[1]*31+rest[2])*31+rest[3]]
	if known.name != nil && strings.HasPrefix(rest, known.quoted) {
		r.at += len(known.quoted)
		return known.name
	}
	start := r.at
	name, _ := starlark.AsString(r.readString())
	known.quoted = strings.Clone(r.text[start:r.at]) // Copies keep no long text alive.
	known.name = starlark.String(strings.Clone(name))
	return known.name
}

func (r *jsonReader) readNumber() (starlark.Value, error) {
	text, isWhole := r.text[r.at:], true
	for i := 1; i < len(text); i++ {
		switch c := text[i]; {
		case '0' <= c && c <= '9':
		case c == '.' || c == 'e' || c == 'E' || c == '+' || c == '-':
			isWhole = false
		default:
			text = text[:i]
		}
	}
	r.at += len(text)
	switch {
	case isWhole:
		return parseInt(text), nil
	case r.decimals:
		return parseDecimal(text)
	}
	x, _ := strconv.ParseFloat(text, 64) // One that is too large is an infinity, as it is in JavaScript.
	return starlark.Float(x), nil
}

func parseInt(digits string) starlark.Int {
	if n, err := strconv.Atoi(digits); err == nil {
		return starlark.MakeInt(n)
	}
	n, _ := new(big.Int).SetString(digits, 10)
	return starlark.MakeBigInt(n)
}
