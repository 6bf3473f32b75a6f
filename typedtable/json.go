package typedtable

import (
	"fmt"
	"reflect"
	"slices"
	"time"
	"unsafe"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/refold/refold/internal/data"
)

var (
	// Equal values must give equal text, since rows are compared as stored.
	writeJSON = json.JoinOptions(
		json.Deterministic(true), jsonv1.FormatDurationAsNano(true), json.WithMarshalers(json.MarshalToFunc(writeTime)))
	readJSON = json.JoinOptions(
		json.MatchCaseInsensitiveNames(true), jsontext.AllowDuplicateNames(true), jsonv1.FormatDurationAsNano(true))
)

func writeTime(e *jsontext.Encoder, t time.Time) error {
	if _, err := data.Time(t); err != nil {
		return err
	}
	return e.WriteToken(jsontext.String(t.UTC().Truncate(time.Microsecond).Format(time.RFC3339Nano)))
}

// planJSON plans a column of JSON, which is foreign if another program writes it.
func planJSON(t reflect.Type, foreign bool) (data.Column, accessor, error) {
	inside := outline{foreign: foreign}
	if err := inside.describe(t, "$", nil); err != nil {
		return data.Column{}, accessor{}, err
	}
	slices.Sort(inside.leaves)
	column := data.Column{Type: data.TypeJSON, Leaves: inside.leaves, Traits: inside.traits, Unordered: inside.holdsNumbers}
	return column, withDirectPaths(t, libraryAccessor(t, foreign)), nil
}

// libraryAccessor leaves every value to the JSON library.
func libraryAccessor(t reflect.Type, foreign bool) accessor {
	marshal := marshalChecked
	if alwaysRoundTrips(t, nil) {
		marshal = func(value reflect.Value) ([]byte, error) { return json.Marshal(value.Interface(), writeJSON) }
	}
	unmarshal := func(text []byte, into reflect.Value) error { return json.Unmarshal(text, into.Interface(), readJSON) }
	if foreign {
		unmarshal = planForm(t, map[reflect.Type]*form{}).unmarshal
	}
	set := func(p unsafe.Pointer, v data.Value) error {
		if v.Class != data.ClassText && v.Class != data.ClassBlob {
			return wrongType(v, "JSON")
		}
		target := reflect.NewAt(t, p)
		target.Elem().SetZero()
		text := unsafe.Slice(unsafe.StringData(v.Text), len(v.Text))
		err := unmarshal(text, target)
		if err != nil && v.Class == data.ClassBlob && !jsontext.Value(text).IsValid() {
			return fmt.Errorf("found %s, which is not JSON text; binary JSONB cannot be read, so store json(...) in its place", v.Describe())
		}
		return err
	}
	get := func(p unsafe.Pointer) (data.Value, error) {
		text, err := marshal(reflect.NewAt(t, p))
		if err == nil && data.JSONHoldsNUL(string(text)) {
			err = data.ErrNUL
		}
		return data.Text(string(text)), err
	}
	// Only decoding it again is sure to share nothing, whatever the type hides.
	return accessor{get: get, set: set, detach: set}
}

// withDirectPaths puts a quicker way for the commonest values in front of the library.
func withDirectPaths(t reflect.Type, library accessor) accessor {
	if object := planObject(t); object != nil {
		return object.accessor(t, library)
	}
	if t.Kind() != reflect.Slice || marshalsItself(t) || marshalsItself(t.Elem()) {
		return library
	}
	switch t.Elem().Kind() {
	case reflect.String:
		return plainList(library, appendPlainString, parsePlainString)
	case reflect.Int64:
		return plainList(library, appendPlainInt, parsePlainInt)
	}
	return library
}
