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
	// recent has some strings that were made earlier, since most names and many values repeat.
	recent [256]starlark.Value
}

const longestRecent = 16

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
	for r.text[r.at] <= ' ' || r.text[r.at] == ',' || r.text[r.at] == ':' {
		r.at++
	}
	return r.text[r.at]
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
		name := r.readString()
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
	var hash uint8
	end := start + 1
	for ; text[end] != '"'; end++ {
		hash = 31*hash + text[end]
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
	found := starlark.String(text[start+1 : end])
	if len(found) > longestRecent {
		return found
	}
	if recent, isSet := r.recent[hash].(starlark.String); !isSet || recent != found {
		r.recent[hash] = starlark.String(strings.Clone(string(found))) // A copy keeps no long text alive.
	}
	return r.recent[hash]
}

func (r *jsonReader) readNumber() (starlark.Value, error) {
	start, isWhole := r.at, true
	for r.at++; r.at < len(r.text); r.at++ {
		if c := r.text[r.at]; c == '.' || c == 'e' || c == 'E' || c == '+' || c == '-' {
			isWhole = false
		} else if c < '0' || c > '9' {
			break
		}
	}
	text := r.text[start:r.at]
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
