package typedtable

import (
	"bytes"
	"cmp"
	encodingjson "encoding/json"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/refold/refold/internal/timetext"
)

// Another program's JSON is read in two steps. It is first tidied into what Go would have
// written for the type: members get their exact names, those that the type leaves out are
// dropped, and whole numbers and times get Go's spelling. The library then decodes that.

var (
	anyJSON = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	// This is encoding/json's way. Only a struct that tidying passes by needs loose names.
	likeEncodingJSON = json.JoinOptions(jsonv1.DefaultOptionsV1(), jsonv1.MatchCaseSensitiveDelimiter(false))
	likeOwnJSON      = json.JoinOptions(readJSON, anyJSON)
)

// form is what tidying needs to know of a type. A nil form is a value to leave as it is.
type form struct {
	// kind is Struct, Map, Slice for any list, Int for any integer, Float64 for a number
	// that is kept as text, String for a time, or Invalid for a struct to leave as it is.
	kind    reflect.Kind
	element *form
	members []*formMember
}

type formMember struct {
	name, loose string
	form        *form
}

func planForm(t reflect.Type, planned map[reflect.Type]*form) *form {
	if f, done := planned[t]; done {
		return f
	}
	kind := t.Kind()
	switch {
	case kind == reflect.Pointer:
		return planForm(t.Elem(), planned)
	case t == timeType:
		return &form{kind: reflect.String}
	case t == reflect.TypeFor[encodingjson.Number]():
		return &form{kind: reflect.Float64}
	case marshalsItself(t):
		return nil
	case kind >= reflect.Int && kind <= reflect.Uint64:
		return &form{kind: reflect.Int}
	case kind == reflect.Array:
		kind = reflect.Slice
	case kind != reflect.Slice && kind != reflect.Map && kind != reflect.Struct:
		return nil
	}
	f := &form{kind: kind}
	planned[t] = f
	if kind != reflect.Struct {
		f.element = planForm(t.Elem(), planned)
	} else if !f.planMembers(t, planned) {
		f.kind = reflect.Invalid
	}
	return f
}

// planMembers adds a struct's fields, and then those of its embedded structs, which they
// may hide. It reports false for a struct whose tags give the library rules of its own.
func (f *form) planMembers(root reflect.Type, planned map[reflect.Type]*form) bool {
	structs := []reflect.Type{root}
	for i := 0; i < len(structs); i++ {
		for field := range structs[i].Fields() {
			name, options := jsonTag(field)
			inner := field.Type
			if inner.Kind() == reflect.Pointer {
				inner = inner.Elem()
			}
			embedded := name == "" && field.Anonymous && inner.Kind() == reflect.Struct
			switch {
			case embedded:
				if !slices.Contains(structs, inner) {
					structs = append(structs, inner)
				}
			case strings.HasPrefix(name, "'") || slices.ContainsFunc(options, changesMatching):
				return false
			case field.Tag.Get("json") == "-":
			case field.IsExported() || field.Anonymous:
				name = cmp.Or(name, field.Name)
				m := &formMember{name: name, loose: looseName(name)}
				if !slices.ContainsFunc(options, func(option string) bool { return strings.HasPrefix(option, "format:") }) {
					m.form = planForm(field.Type, planned)
				}
				f.members = append(f.members, m)
			}
		}
	}
	return true
}

func changesMatching(option string) bool {
	return option == "inline" || option == "embed" || option == "unknown" || strings.HasPrefix(option, "case:")
}

var withoutDelimiters = strings.NewReplacer("_", "", "-", "")

// looseName drops the delimiters inside a name. Those at its ends stay, since _id is not id.
func looseName(name string) string {
	start := len(name) - len(strings.TrimLeft(name, "_-"))
	inner := strings.TrimRight(name[start:], "_-")
	return name[:start] + withoutDelimiters.Replace(inner) + name[start+len(inner):]
}

// match finds the member that a name stands for. A lower rank is a closer match.
func (f *form) match(name string) (member *formMember, rank int) {
	for _, m := range f.members {
		if m.name == name {
			return m, 0
		}
	}
	for _, m := range f.members {
		if strings.EqualFold(m.name, name) {
			return m, 1
		}
	}
	loose := looseName(name)
	for _, m := range f.members {
		if strings.EqualFold(m.loose, loose) {
			return m, 2
		}
	}
	return nil, 0
}

// unmarshal decodes text into what a pointer leads to.
func (f *form) unmarshal(text []byte, into reflect.Value) error {
	t := tidiers.Get().(*tidier) //nolint:forcetypeassert // The pool makes it so.
	defer tidiers.Put(t)
	if err := t.tidyAll(text, f); err != nil {
		return err
	}
	if json.Unmarshal(t.out, into.Interface(), likeEncodingJSON) == nil {
		return nil
	}
	// Refold's own JSON has a few forms that encoding/json lacks, such as an array of bytes
	// in base64. Its errors also say more.
	into.Elem().SetZero()
	return json.Unmarshal(t.out, into.Interface(), likeOwnJSON)
}

var tidiers = sync.Pool{New: func() any { return new(tidier) }}

// tidier rewrites one JSON text.
type tidier struct {
	decoder jsontext.Decoder
	input   bytes.Buffer
	out     []byte
	// meet, if set, is told of each name in an object, and of its member if it has one.
	meet func(within *form, name string, member *formMember)
}

func (t *tidier) tidyAll(text []byte, f *form) error {
	t.input = *bytes.NewBuffer(text)
	t.decoder.Reset(&t.input, anyJSON)
	t.out = t.out[:0]
	if len(bytes.TrimSpace(text)) == 0 {
		return nil // The library says what is wrong with that.
	}
	err := t.tidy(f)
	t.out = append(t.out, text[t.decoder.InputOffset():]...) // The library refuses anything but space here.
	return err
}

func (t *tidier) tidy(f *form) error {
	next := t.decoder.PeekKind()
	switch {
	case f == nil:
	case f.kind == reflect.Struct && next == '{':
		return t.tidyStruct(f)
	case f.kind == reflect.Map && next == '{', f.kind == reflect.Slice && next == '[':
		return t.tidyElements(f)
	}
	value, err := t.decoder.ReadValue()
	switch {
	case err != nil:
		return err
	case f != nil && f.kind == reflect.Int && next == '0':
		t.out = appendInteger(t.out, value)
	case f != nil && f.kind == reflect.Float64 && next == '0':
		t.out, _ = jsontext.AppendQuote(t.out, value)
	case f != nil && f.kind == reflect.String && next == '"':
		t.out = appendTime(t.out, value)
	default:
		t.out = append(t.out, value...)
	}
	return nil
}

// tidyElements tidies each value of a list or a map.
func (t *tidier) tidyElements(f *form) error {
	opening, closing := byte('['), byte(']')
	if f.kind == reflect.Map {
		opening, closing = '{', '}'
	}
	_, _ = t.decoder.ReadToken() // It has been peeked at.
	t.out = append(t.out, opening)
	for first := true; t.decoder.PeekKind() != jsontext.Kind(closing); first = false {
		if !first {
			t.out = append(t.out, ',')
		}
		if f.kind == reflect.Map {
			if err := t.tidy(nil); err != nil {
				return err
			}
			t.out = append(t.out, ':')
		}
		if err := t.tidy(f.element); err != nil {
			return err
		}
	}
	t.out = append(t.out, closing)
	_, err := t.decoder.ReadToken()
	return err
}

// tidied is where a member is in the output.
type tidied struct {
	member     *formMember
	rank       int
	start, end int
}

func (t *tidier) tidyStruct(f *form) error {
	_, _ = t.decoder.ReadToken() // It has been peeked at.
	start := len(t.out)
	var found []tidied
	closest := map[*formMember]int{}
	for t.decoder.PeekKind() != '}' {
		name, err := t.decoder.ReadToken()
		if err != nil {
			return err
		}
		member, rank := f.match(name.String())
		if t.meet != nil {
			t.meet(f, name.String(), member)
		}
		if member == nil {
			if err := t.decoder.SkipValue(); err != nil {
				return err
			}
			continue
		}
		at := len(t.out)
		t.out, _ = jsontext.AppendQuote(append(t.out, ','), member.name)
		t.out = append(t.out, ':')
		if err := t.tidy(member.form); err != nil {
			return err
		}
		found = append(found, tidied{member: member, rank: rank, start: at, end: len(t.out)})
		if best, seen := closest[member]; !seen || rank < best {
			closest[member] = rank
		}
	}

	// Where several names match one member, only the closest count.
	end := start
	for _, m := range found {
		if m.rank == closest[m.member] {
			end += copy(t.out[end:], t.out[m.start:m.end])
		}
	}
	if end == start {
		t.out = append(t.out[:end], "{}"...)
	} else {
		t.out[start] = '{' // This was the first member's comma.
		t.out = append(t.out[:end], '}')
	}
	_, err := t.decoder.ReadToken()
	return err
}

// appendInteger spells 20.0 and 2e1 as 20. It leaves any other number as it is.
func appendInteger(dst, number []byte) []byte {
	_, exponent, _ := bytes.Cut(bytes.ToLower(number), []byte("e"))
	small := len(number) <= 64 && len(bytes.TrimLeft(exponent, "+-0")) <= 2 // A vast one would be slow to expand.
	if small && bytes.ContainsAny(number, ".eE") {
		if exact, ok := new(big.Rat).SetString(string(number)); ok && exact.IsInt() {
			return exact.Num().Append(dst, 10)
		}
	}
	return append(dst, number...)
}

// appendTime spells a time in RFC 3339. It leaves any other string as it is.
func appendTime(dst, quoted []byte) []byte {
	text, _ := jsontext.AppendUnquote(nil, quoted)
	t, ok := timetext.Stored(string(text))
	if !ok {
		return append(dst, quoted...)
	}
	if _, offset := t.Zone(); offset%60 != 0 {
		t = t.UTC() // RFC 3339 has no seconds in an offset.
	}
	return append(t.AppendFormat(append(dst, '"'), time.RFC3339Nano), '"')
}
