package typedtable

import (
	"bytes"
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"unsafe"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/timetext"
)

// This file plans the columns that the tag options text, decimal and native ask for.

// textForm is a pointer to a type that marshals to text, and back.
type textForm interface {
	encoding.TextMarshaler
	encoding.TextUnmarshaler
}

func hasTextForm(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[textForm]())
}

// planText plans a column of the text that a type makes of itself.
func planText(t reflect.Type) (data.Column, accessor, error) {
	if !hasTextForm(t) && t.Kind() == reflect.String {
		return data.Column{Type: data.TypeText}, scalars[reflect.String].accessor, nil
	}
	if !hasTextForm(t) {
		return data.Column{}, accessor{}, fmt.Errorf("%s needs the methods MarshalText and UnmarshalText", t)
	}
	if hasValidField(t) {
		return data.Column{}, accessor{}, fmt.Errorf("%s has no text for NULL; make the field a pointer to the plain type", t)
	}
	at := func(p unsafe.Pointer) textForm {
		return reflect.NewAt(t, p).Interface().(textForm) //nolint:forcetypeassert // That was checked above.
	}
	set := func(p unsafe.Pointer, v data.Value) error {
		if v.Class != data.ClassText {
			return wrongType(v, "text")
		}
		reflect.NewAt(t, p).Elem().SetZero() // It may share memory with an earlier row's value.
		return at(p).UnmarshalText([]byte(v.Text))
	}
	get := func(p unsafe.Pointer) (data.Value, error) {
		text, err := at(p).MarshalText()
		if err != nil {
			return data.Value{}, err
		}
		back := at(reflect.New(t).UnsafePointer())
		if err := back.UnmarshalText(text); err != nil {
			return data.Value{}, fmt.Errorf("its text, %s, would not read back: %w", data.Text(string(text)), err)
		}
		if again, err := back.MarshalText(); err != nil || !bytes.Equal(again, text) {
			return data.Value{}, fmt.Errorf("its text, %s, would read back as %s", data.Text(string(text)), data.Text(string(again)))
		}
		return data.Text(string(text)), data.CheckText(string(text))
	}
	column := data.Column{Type: data.TypeText, Marshalled: true, Traits: []data.Trait{{Path: "$", Range: t.String()}}}
	column.Unordered = isTime(t) // Its text has a zone, and as many digits as it needs.
	return column, accessor{get: get, set: set, detach: set}, nil
}

// hasValidField recognises a type such as uuid.NullUUID.
func hasValidField(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.NumField() == 2 && t.Field(1).Name == "Valid"
}

// planDecimal plans a column of exact numbers, for a type whose text is one.
func planDecimal(t reflect.Type) (data.Column, accessor, error) {
	column, text, err := planText(t)
	column.Type = data.TypeDecimal
	return column, canonical(text, data.Value.Decimal), err
}

// canonical has an accessor store, and be set from, only the text that form gives.
func canonical(inner accessor, form func(data.Value) (string, error)) accessor {
	a := accessor{
		get: func(p unsafe.Pointer) (data.Value, error) {
			v, err := inner.get(p)
			if err != nil {
				return data.Value{}, err
			}
			text, err := form(v)
			return data.Text(text), err
		},
		set: func(p unsafe.Pointer, v data.Value) error {
			text, err := form(v)
			if err != nil {
				return err
			}
			return inner.set(p, data.Text(text))
		},
	}
	if inner.detach != nil {
		a.detach = a.set
	}
	return a
}

// planNative gives a column PostgreSQL's own type for its values.
func planNative(t reflect.Type, how storage) (data.Column, accessor, error) {
	how.native = false
	isUUID := t.Kind() == reflect.Array && t.Len() == 16 && hasTextForm(t)
	how.asText = how.asText || isUUID && !how.asJSON
	how.asJSON = how.asJSON || isBytes(t) && marshalsItself(t) // That is json.RawMessage, which is otherwise a blob.
	column, plain, err := planType(t, how)
	switch {
	case err != nil || column.Type == data.TypeDecimal:
		return column, plain, err
	case column.Type == data.TypeTime:
		column.Type = data.TypeTimestamp
		return column, accessor{get: getTime, set: setTimestamp}, nil
	case column.Type == data.TypeJSON && !how.asJSON && (hasTextForm(t) || t.Kind() == reflect.Array):
		return column, plain, fmt.Errorf("native would store %s as jsonb; tag it text or decimal instead, or json as well if that is meant", t)
	case column.Type == data.TypeJSON:
		column.Type = data.TypeJSONB
		column.Unordered = true
		return column, accessor{get: canonical(plain, canonicalJSON).get, set: plain.set, detach: plain.detach}, nil
	case column.Type == data.TypeText && isUUID:
		column.Type = data.TypeUUID
		return column, accessor{get: canonical(plain, canonicalUUID).get, set: plain.set}, nil
	}
	return column, plain, errors.New("native is for a UUID of 16 bytes, a time, or a value stored as JSON; other columns need no option")
}

func canonicalJSON(v data.Value) (string, error) { return data.CanonicalJSON(v.Text) }

func canonicalUUID(v data.Value) (string, error) { return data.CanonicalUUID(v.Text) }

// setTimestamp also takes text, which is how Table.Decode gets a driver's time.
func setTimestamp(p unsafe.Pointer, v data.Value) error {
	if t, valid := timetext.Stored(v.Text); valid && v.Class == data.ClassText {
		v = data.Int(t.UnixMicro())
	}
	return setTime(p, v)
}
