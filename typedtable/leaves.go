package typedtable

import (
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/refold/refold/internal/data"
)

// outline is what lies inside a JSON type. It is how a change to the type is noticed.
type outline struct {
	foreign bool // another program writes the JSON, so the type need only decode it
	leaves  []string
	traits  []data.Trait
	// holdsNumbers is set if the text of a value does not sort as the value does.
	holdsNumbers bool
}

// describe adds the values within t, and refuses a type that JSON cannot carry there and back.
func (o *outline) describe(t reflect.Type, path string, within []reflect.Type) error {
	scalar, isScalar := scalars[t.Kind()]
	switch {
	case t.Kind() == reflect.Pointer:
		return o.describe(t.Elem(), path, within)
	case t == timeType:
		o.addLeaf(path, data.TypeTime)
	case marshalsItself(t):
		o.addLeaf(path, data.TypeJSON)
		o.traits = append(o.traits, data.Trait{Path: path, Range: t.String()})
		o.holdsNumbers = o.holdsNumbers || marshalsAsNumber(t)
	case slices.Contains(within, t), o.foreign && t.Kind() == reflect.Interface:
		o.addLeaf(path, data.TypeJSON)
	case isScalar:
		o.addLeaf(path, scalar.columnType)
		o.traits = append(o.traits, rangeTraits(t, path)...)
	case isBytes(t):
		o.addLeaf(path, data.TypeBlob)
	default:
		return o.describeComposite(t, path, append(within, t))
	}
	return nil
}

func (o *outline) addLeaf(path string, of data.Type) {
	o.leaves = append(o.leaves, path+":"+string(of))
	o.holdsNumbers = o.holdsNumbers || of == data.TypeInt || of == data.TypeReal || of == data.TypeTime
}

func (o *outline) describeComposite(t reflect.Type, path string, within []reflect.Type) error {
	switch t.Kind() {
	case reflect.Array:
		o.traits = append(o.traits, data.Trait{Path: path, Form: fmt.Sprint("an array of ", t.Len())})
		return o.describe(t.Elem(), path+"[]", within)
	case reflect.Slice:
		return o.describe(t.Elem(), path+"[]", within)
	case reflect.Map:
		if key := t.Key(); key.Kind() != reflect.String {
			o.traits = append(o.traits, data.Trait{Path: path, Form: "keyed by " + key.Kind().String()})
		}
		return o.describe(t.Elem(), path+".*", within)
	case reflect.Struct:
		return o.describeStruct(t, path, within)
	}
	return fmt.Errorf("%s is a %s, which cannot be stored; use a concrete type, or json.RawMessage", path, t)
}

func (o *outline) describeStruct(t reflect.Type, path string, within []reflect.Type) error {
	for f := range t.Fields() {
		name, options := jsonTag(f)
		inner := path + "." + name
		switch {
		case name == "-":
			continue
		case name == "" && f.Anonymous:
			inner = path
		case !f.IsExported() && o.foreign:
			continue
		case !f.IsExported():
			return fmt.Errorf(`%s.%s is unexported, so JSON would lose it; export it, or tag it json:"-"`, path, f.Name)
		case name == "":
			inner += f.Name
		}
		for _, option := range options {
			if option == "string" || strings.HasPrefix(option, "format:") {
				o.traits = append(o.traits, data.Trait{Path: inner, Form: "tagged " + option})
			}
		}
		if err := o.describe(f.Type, inner, within); err != nil {
			return err
		}
	}
	return nil
}

// rangeTraits notes a number that cannot hold all that its column's type can.
func rangeTraits(t reflect.Type, path string) []data.Trait {
	switch t.Kind() {
	case reflect.Int, reflect.Int64, reflect.Float64, reflect.Bool, reflect.String:
		return nil
	}
	return []data.Trait{{Path: path, Range: t.Kind().String()}}
}

func jsonTag(f reflect.StructField) (name string, options []string) {
	parts := strings.Split(f.Tag.Get("json"), ",")
	return parts[0], parts[1:]
}

var selfMarshallers = []reflect.Type{
	reflect.TypeFor[json.Marshaler](), reflect.TypeFor[json.MarshalerTo](), reflect.TypeFor[encoding.TextMarshaler](),
	reflect.TypeFor[json.Unmarshaler](), reflect.TypeFor[json.UnmarshalerFrom](), reflect.TypeFor[encoding.TextUnmarshaler](),
}

func marshalsItself(t reflect.Type) bool {
	return slices.ContainsFunc(selfMarshallers, reflect.PointerTo(t).Implements)
}

// marshalsAsNumber judges a type that marshals itself by what it makes of its zero value.
func marshalsAsNumber(t reflect.Type) (numeric bool) {
	defer func() { _ = recover() }() // Some types cannot marshal their zero value.
	text, err := json.Marshal(reflect.New(t).Interface())
	digits := strings.Trim(string(text), `"`)
	// Several zeros with no point are an id of fixed width, such as a hash, which does sort as text.
	return err == nil && (digits == "0" || strings.HasPrefix(digits, "0.") && strings.Trim(digits[2:], "0") == "")
}
