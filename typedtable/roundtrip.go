package typedtable

import (
	"bytes"
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// alwaysRoundTrips reports whether every value of t that marshals also reads back equal.
// It knows only plain types, and values of the others are checked one by one.
func alwaysRoundTrips(t reflect.Type, within []reflect.Type) bool {
	if t == timeType || slices.Contains(within, t) {
		return true
	}
	if marshalsItself(t) {
		return false
	}
	within = append(within, t)
	switch t.Kind() {
	case reflect.Pointer:
		return t.Elem().Kind() != reflect.Pointer && alwaysRoundTrips(t.Elem(), within)
	case reflect.Slice, reflect.Array:
		return alwaysRoundTrips(t.Elem(), within)
	case reflect.Map:
		return t.Key().Kind() == reflect.String && !marshalsItself(t.Key()) && alwaysRoundTrips(t.Elem(), within)
	case reflect.Struct:
		for f := range t.Fields() {
			if !hasPlainTag(f) || f.Tag.Get("json") != "-" && !alwaysRoundTrips(f.Type, within) {
				return false
			}
		}
	}
	return true
}

func hasPlainTag(f reflect.StructField) bool {
	name, options := jsonTag(f)
	_, isScalar := scalars[f.Type.Kind()]
	omitsOnlyZero := slices.Equal(options, []string{"omitempty"}) && isScalar
	return !f.Anonymous && (len(options) == 0 || omitsOnlyZero && name != "-")
}

// keepEmptyPointers has omitempty leave out a nil pointer, but not one to an empty value.
// It also leaves out zero numbers, so it is not the rule: that would change stored text.
var keepEmptyPointers = json.JoinOptions(writeJSON, jsonv1.OmitEmptyWithLegacySemantics(true))

// marshalChecked marshals what a pointer leads to, and refuses a value that would not
// read back equal.
func marshalChecked(pointer reflect.Value) ([]byte, error) {
	text, err := marshalAndReadBack(pointer, writeJSON)
	if err == nil {
		return text, nil
	}
	if text, otherErr := marshalAndReadBack(pointer, keepEmptyPointers); otherErr == nil {
		return text, nil
	}
	return nil, err
}

func marshalAndReadBack(pointer reflect.Value, options json.Options) ([]byte, error) {
	text, err := json.Marshal(pointer.Interface(), options)
	if err != nil {
		return nil, err
	}
	back := reflect.New(pointer.Type().Elem())
	if err := json.Unmarshal(text, back.Interface(), readJSON); err != nil {
		return nil, fmt.Errorf("its JSON, %.80s, could not be read back: %w", text, err)
	}
	lost := firstDifference(pointer.Elem(), back.Elem(), "$")
	if again, _ := json.Marshal(back.Interface(), options); !bytes.Equal(again, text) {
		lost = cmp.Or(lost, "$")
	}
	if lost != "" {
		return nil, fmt.Errorf("%s would not read back equal from its JSON, %.80s; change the value, or its type or tags", lost, text)
	}
	return text, nil
}

// firstDifference returns the path at which b departs from a, or "". Storing may cut a
// time to the microsecond, and make an empty list or map of a nil one. What a type hides
// is left to the comparison of texts.
func firstDifference(a, b reflect.Value, path string) string {
	var same bool
	switch t := a.Type(); {
	case t == timeType && a.CanInterface():
		x, _ := reflect.TypeAssert[time.Time](a)
		y, _ := reflect.TypeAssert[time.Time](b)
		same = x.UnixMicro() == y.UnixMicro()
	case t.Kind() == reflect.Pointer:
		if !a.IsNil() && !b.IsNil() {
			return firstDifference(a.Elem(), b.Elem(), path)
		}
		same = a.IsNil() == b.IsNil()
	case t.Kind() == reflect.Struct:
		return firstDifferentField(a, b, path)
	case t.Kind() == reflect.Slice || t.Kind() == reflect.Array || t.Kind() == reflect.Map:
		if !marshalsItself(t) {
			return firstDifferentElement(a, b, path)
		}
		same = a.Len() == 0 || b.Len() > 0 // It may be spelt another way, but not lost.
	default:
		_, isScalar := scalars[t.Kind()]
		same = !isScalar || a.Equal(b)
	}
	if same {
		return ""
	}
	return path
}

func firstDifferentField(a, b reflect.Value, path string) string {
	for f := range a.Type().Fields() {
		if f.Tag.Get("json") == "-" || !f.IsExported() && !f.Anonymous {
			continue
		}
		if lost := firstDifference(a.Field(f.Index[0]), b.Field(f.Index[0]), path+"."+f.Name); lost != "" {
			return lost
		}
	}
	return ""
}

func firstDifferentElement(a, b reflect.Value, path string) string {
	if a.Len() != b.Len() {
		return path
	}
	for key, element := range a.Seq2() {
		var other reflect.Value
		if a.Kind() == reflect.Map {
			other = b.MapIndex(key)
		} else {
			other = b.Index(int(key.Int()))
		}
		if !other.IsValid() {
			continue // The key was normalised, as a time is.
		}
		if lost := firstDifference(element, other, path+"[]"); lost != "" {
			return lost
		}
	}
	return ""
}
