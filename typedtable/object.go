package typedtable

import (
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/refold/refold/internal/data"
)

// plainObject reads directly the usual event payload: compact JSON, into a struct
// of integers, strings and such structs. At anything else, right or wrong, it gives
// up and leaves the whole value to the JSON library.
type plainObject []member

type member struct {
	name, folded string
	offset       uintptr
	set          func(unsafe.Pointer, data.Value) error // for an integer or a string
	object       plainObject                            // for a struct
}

var plainName = regexp.MustCompile(`^[A-Za-z_][\w-]*$`)

// planObject returns nil for a type that needs the library.
func planObject(t reflect.Type) (object plainObject) {
	if t.Kind() != reflect.Struct || t.NumField() > 64 || marshalsItself(t) {
		return nil
	}
	for f := range t.Fields() {
		name := strings.TrimSuffix(strings.TrimSuffix(f.Tag.Get("json"), ",omitempty"), ",omitzero")
		m := member{name: name, folded: string(foldName(nil, name)), offset: f.Offset, object: planObject(f.Type)}
		scalar := scalars[f.Type.Kind()]
		if !marshalsItself(f.Type) && (scalar.columnType == data.TypeInt || scalar.columnType == data.TypeText) {
			m.set = scalar.accessor.set
		}
		if !f.IsExported() || !plainName.MatchString(name) || m.set == nil && m.object == nil || object.matchesLoosely(m.folded) {
			return nil
		}
		object = append(object, m)
	}
	return object
}

// accessor reads a struct of type t directly where it can. Such a struct refers to no
// mutable memory.
func (o plainObject) accessor(t reflect.Type, library accessor) accessor {
	return accessor{get: library.get, set: func(p unsafe.Pointer, v data.Value) error {
		reflect.NewAt(t, p).Elem().SetZero()
		if rest, ok := o.parse(p, v.Text); ok && rest == "" {
			return nil
		}
		return library.set(p, v)
	}}
}

func (o plainObject) matchesLoosely(folded string) bool {
	return slices.ContainsFunc(o, func(m member) bool { return m.folded == folded })
}

// foldName appends an ASCII name in a form that is the same for all names that could match it.
func foldName(dst []byte, name string) []byte {
	for i := range len(name) {
		if c := name[i]; c != '_' && c != '-' {
			dst = append(dst, c|0x20)
		}
	}
	return dst
}

// parse reads an object from the start of s into the zero struct at base.
func (o plainObject) parse(base unsafe.Pointer, s string) (rest string, ok bool) {
	var seen uint64
	for separator := byte('{'); s != "" && s[0] == separator; separator = ',' {
		var name string
		name, s, ok = parsePlainString(s[1:])
		if !ok || !strings.HasPrefix(s, ":") {
			break
		}
		if i := slices.IndexFunc(o, func(m member) bool { return m.name == name }); i < 0 {
			s, ok = o.skip(name, s[1:])
		} else if seen&(1<<i) != 0 {
			break
		} else {
			s, ok = o[i].parse(unsafe.Add(base, o[i].offset), s[1:])
			seen |= 1 << i
		}
		if !ok || strings.HasPrefix(s, "}") {
			return strings.TrimPrefix(s, "}"), ok
		}
	}
	return "", false
}

func (m *member) parse(p unsafe.Pointer, s string) (string, bool) {
	if m.object != nil {
		return m.object.parse(p, s)
	}
	if text, rest, ok := parsePlainString(s); ok {
		return rest, m.set(p, data.Text(text)) == nil
	}
	n, rest, ok := parsePlainInt(s)
	return rest, ok && m.set(p, data.Int(n)) == nil
}

// skip passes over an integer or a string whose name matches no member, even loosely.
func (o plainObject) skip(name, s string) (string, bool) {
	folded := foldName(make([]byte, 0, 32), name)
	if slices.ContainsFunc(folded, func(c byte) bool { return c >= utf8.RuneSelf }) || o.matchesLoosely(string(folded)) {
		return "", false
	}
	s, isString := strings.CutPrefix(s, `"`)
	if !isString {
		_, rest, ok := parsePlainInt(s)
		return rest, ok
	}
	for s = s[plainLength(s):]; len(s) > 1 && s[0] == '\\' && strings.IndexByte(`"\/bfnrt`, s[1]) >= 0; {
		s = s[2+plainLength(s[2:]):]
	}
	return strings.CutPrefix(s, `"`)
}
