package schemafile

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"
	"go.starlark.net/starlark"

	"github.com/refold/refold/internal/data"
)

// jsonWriter turns a value into canonical JSON, as a column stores it.
//
// That is defined by encodeAnyJSON, which takes several passes. The writer gives the same text in one, for
// the values that documents are made of. It leaves to that function whatever is rare or wrong.
type jsonWriter struct {
	text []byte
	// members has those of the dicts that are being written.
	members []member
	gather  func(key, value starlark.Value) bool // addMember, made once
}

type member struct {
	name    string
	value   starlark.Value
	isPlain bool
}

// plainDepth is deeper than any usual document, and ends a value that holds itself.
const plainDepth = 100

// encode returns text that is valid until the next call.
func (w *jsonWriter) encode(thread *starlark.Thread, value starlark.Value) (data.Value, error) {
	w.text = w.text[:0]
	w.members = w.members[:0]
	switch written := w.write(value, 0); {
	case len(w.text) > maxRowSize:
		return data.Value{}, fmt.Errorf("the document is over the limit of %d MiB", maxRowSize>>20)
	case written:
		return data.Text(unsafe.String(unsafe.SliceData(w.text), len(w.text))), nil
	}
	return encodeAnyJSON(thread, value)
}

func encodeAnyJSON(thread *starlark.Thread, value starlark.Value) (data.Value, error) {
	text, err := toJSON(thread, value)
	if err != nil {
		return data.Value{}, err
	}
	canonical, err := data.CanonicalJSON(text)
	if err == nil && data.JSONHoldsNUL(canonical) {
		err = data.ErrNUL
	}
	return data.Text(canonical), err
}

// write reports whether it could write the value.
func (w *jsonWriter) write(value starlark.Value, depth int) bool {
	if depth > plainDepth || len(w.text) > maxRowSize {
		return false
	}
	switch value := value.(type) {
	case starlark.String:
		return w.writeString(string(value))
	case starlark.Int:
		if n, fits := value.Int64(); fits {
			w.text = strconv.AppendInt(w.text, n, 10)
			return true
		}
		return w.writeNumber(value)
	case starlark.Float, exact:
		return w.writeNumber(value)
	case *starlark.Dict:
		return w.writeDict(value, depth)
	case *starlark.List:
		return w.writeList(value, depth)
	case starlark.Tuple:
		return w.writeList(value, depth)
	case starlark.Bool:
		w.text = strconv.AppendBool(w.text, bool(value))
		return true
	case starlark.NoneType:
		w.text = append(w.text, "null"...)
		return true
	}
	return false
}

func (w *jsonWriter) writeNumber(number starlark.Value) bool {
	canonical, err := data.CanonicalDecimal(number.String())
	w.text = append(w.text, canonical...)
	return err == nil
}

func (w *jsonWriter) writeString(s string) bool {
	if !isPlain(s) {
		w.text, _ = jsontext.AppendQuote(w.text, s) // The next line checks for more than it does.
		return data.CheckText(s) == nil
	}
	w.text = append(append(append(w.text, '"'), s...), '"')
	return true
}

// plainBytes has those that are ASCII, and need no escape.
var plainBytes = func() (plain [256]bool) {
	for c := ' '; c <= '~'; c++ {
		plain[c] = c != '"' && c != '\\'
	}
	return plain
}()

func isPlain(s string) bool {
	for i := range len(s) {
		if !plainBytes[s[i]] {
			return false
		}
	}
	return true
}

func (w *jsonWriter) writeList(list starlark.Indexable, depth int) bool {
	w.text = append(w.text, '[')
	for i := range list.Len() {
		if i > 0 {
			w.text = append(w.text, ',')
		}
		if !w.write(list.Index(i), depth+1) {
			return false
		}
	}
	w.text = append(w.text, ']')
	return true
}

func (w *jsonWriter) writeDict(dict *starlark.Dict, depth int) bool {
	first := len(w.members)
	if w.gather == nil {
		w.gather = w.addMember
	}
	dict.Entries()(w.gather) // A range over these would allocate for each dict.
	members := w.members[first:]
	if len(members) < dict.Len() {
		return false
	}
	if !inOrder(members) { // Most were read from canonical text.
		slices.SortFunc(members, func(a, b member) int { return strings.Compare(a.name, b.name) })
	}
	w.text = append(w.text, '{')
	for i, m := range members {
		if i > 0 {
			w.text = append(w.text, ',')
		}
		if !w.writeName(m) || !w.write(m.value, depth+1) {
			return false
		}
	}
	w.text = append(w.text, '}')
	w.members = w.members[:first]
	return true
}

func inOrder(members []member) bool {
	for i := 1; i < len(members); i++ {
		if before, name := members[i-1].name, members[i].name; before == "" || name == "" || before[0] >= name[0] && before > name {
			return false
		}
	}
	return true
}

func (w *jsonWriter) writeName(m member) bool {
	if m.isPlain {
		w.text = append(append(append(w.text, '"'), m.name...), '"', ':')
		return true
	}
	isText := w.writeString(m.name)
	w.text = append(w.text, ':')
	return isText
}

// addMember stops at a key that the writer cannot take.
func (w *jsonWriter) addMember(key, value starlark.Value) bool {
	name, isString := key.(starlark.String)
	m := member{name: string(name), value: value, isPlain: isPlain(string(name))}
	if !isString || !m.isPlain && !sortsByBytes(m.name) {
		return false
	}
	w.members = append(w.members, m)
	return true
}

// sortsByBytes reports whether a name has no character past U+FFFF. Canonical order is that of UTF-16, which
// differs from the order of bytes only for those.
func sortsByBytes(name string) bool {
	for i := range len(name) {
		if name[i] >= 0xf0 {
			return false
		}
	}
	return true
}
