package typedtable

import (
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
	"unsafe"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/refold/refold/internal/data"
)

// Equal values must give equal text, since rows are compared as stored.
var (
	writeJSON = json.JoinOptions(json.Deterministic(true), jsonv1.FormatDurationAsNano(true),
		json.WithMarshalers(json.MarshalToFunc(func(e *jsontext.Encoder, t time.Time) error {
			return e.WriteToken(jsontext.String(t.UTC().Truncate(time.Microsecond).Format(time.RFC3339Nano)))
		})))
	readJSON = json.JoinOptions(json.MatchCaseInsensitiveNames(true), jsontext.AllowDuplicateNames(true), jsonv1.FormatDurationAsNano(true))
)

func planJSON(t reflect.Type) (data.Column, accessor, error) {
	leaves, err := leavesOf(t, "$", nil)
	slices.Sort(leaves)
	object := planObject(t)
	general := accessor{
		get: func(p unsafe.Pointer) (data.Value, error) {
			text, err := json.Marshal(reflect.NewAt(t, p).Interface(), writeJSON)
			if err == nil && holdsNUL(string(text)) {
				err = errNUL
			}
			return data.Text(string(text)), err
		},
		set: func(p unsafe.Pointer, v data.Value) error {
			if v.Class != data.ClassText && v.Class != data.ClassBlob {
				return wrongType(v, "JSON")
			}
			target := reflect.NewAt(t, p)
			if target.Elem().SetZero(); object != nil {
				if rest, ok := object.parse(p, v.Text); ok && rest == "" {
					return nil
				}
				target.Elem().SetZero()
			}
			return json.Unmarshal(unsafe.Slice(unsafe.StringData(v.Text), len(v.Text)), target.Interface(), readJSON)
		},
		detach: detachDeep(t),
	}
	if t.Kind() == reflect.Slice && !marshalsItself(t) && !marshalsItself(t.Elem()) {
		switch t.Elem().Kind() {
		case reflect.String:
			general = plainList(general, appendPlainString, parsePlainString)
		case reflect.Int64:
			general = plainList(general, appendPlainInt, parsePlainInt)
		}
	}
	return data.Column{Type: data.TypeJSON, Leaves: leaves}, general, err
}

func holdsNUL(text string) bool {
	return strings.Contains(text, `\u0000`) && strings.Contains(strings.ReplaceAll(text, `\\`, ""), `\u0000`)
}

func marshalsItself(t reflect.Type) bool {
	return slices.ContainsFunc([]reflect.Type{
		reflect.TypeFor[json.Marshaler](), reflect.TypeFor[json.MarshalerTo](), reflect.TypeFor[encoding.TextMarshaler](),
		reflect.TypeFor[json.Unmarshaler](), reflect.TypeFor[json.UnmarshalerFrom](), reflect.TypeFor[encoding.TextUnmarshaler](),
	}, reflect.PointerTo(t).Implements)
}

// leavesOf lists the values inside a JSON type as path:type, which is how a
// change to it is noticed, and refuses what JSON cannot carry there and back.
func leavesOf(t reflect.Type, path string, within []reflect.Type) ([]string, error) {
	leaf := func(name data.Type) ([]string, error) { return []string{path + ":" + string(name)}, nil }
	scalar, isScalar := scalars[t.Kind()]
	switch {
	case t.Kind() == reflect.Pointer:
		return leavesOf(t.Elem(), path, within)
	case t == timeType:
		return leaf(data.TypeTime)
	case marshalsItself(t) || slices.Contains(within, t):
		return leaf(data.TypeJSON)
	case isScalar:
		return leaf(scalar.columnType)
	case isBytes(t):
		return leaf(data.TypeBlob)
	}
	within = append(within, t)
	switch t.Kind() {
	case reflect.Slice, reflect.Array:
		return leavesOf(t.Elem(), path+"[]", within)
	case reflect.Map:
		return leavesOf(t.Elem(), path+".*", within)
	case reflect.Struct:
		return structLeaves(t, path, within)
	default:
		return nil, fmt.Errorf("%s is a %s, which cannot be stored; use a concrete type, or json.RawMessage", path, t)
	}
}

func structLeaves(t reflect.Type, path string, within []reflect.Type) ([]string, error) {
	var leaves []string
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		inner := path + "." + name
		switch {
		case name == "-":
			continue
		case name == "" && f.Anonymous:
			inner = path
		case !f.IsExported():
			return nil, fmt.Errorf(`%s.%s is unexported, so JSON would lose it; export it, or tag it json:"-"`, path, f.Name)
		case name == "":
			inner += f.Name
		}
		more, err := leavesOf(f.Type, inner, within)
		if err != nil {
			return nil, err
		}
		leaves = append(leaves, more...)
	}
	return leaves, nil
}

func detachDeep(t reflect.Type) func(unsafe.Pointer) {
	return func(p unsafe.Pointer) { detach(reflect.NewAt(t, p).Elem()) }
}

// detach replaces the pointers, slices and maps within v by copies.
func detach(v reflect.Value) {
	copyOf := func(v reflect.Value) reflect.Value {
		fresh := reflect.New(v.Type()).Elem()
		fresh.Set(v)
		detach(fresh)
		return fresh
	}
	switch kind := v.Kind(); {
	case kind == reflect.Struct:
		for i := range v.NumField() {
			detach(v.Field(i))
		}
	case !v.CanSet() || v.IsZero():
	case kind == reflect.Pointer:
		v.Set(copyOf(v.Elem()).Addr())
	case kind == reflect.Map:
		fresh := reflect.MakeMapWithSize(v.Type(), v.Len())
		for key, value := range v.Seq2() {
			fresh.SetMapIndex(key, copyOf(value))
		}
		v.Set(fresh)
	case kind == reflect.Slice:
		v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		fallthrough
	case kind == reflect.Array:
		for i := range v.Len() {
			detach(v.Index(i))
		}
	}
}
