package bus

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"reflect"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// UnmarshalJSON reads a record in any form that an import takes. It applies no rules.
func (r *Record) UnmarshalJSON(object []byte) error {
	var d decoder
	_, err := d.decode(object, r)
	return d.explain(err)
}

// decoder reads one record after another, with the JSON library.
type decoder struct {
	json   jsontext.Decoder
	buffer bytes.Buffer // The library reads one of these in place.
	input  []byte
}

var knownFieldsOnly = json.RejectUnknownMembers(true)

// decode reads the record at the start of input, and returns its size in bytes. Pass its
// error to explain, unless it is io.ErrUnexpectedEOF and there is more input to come.
func (d *decoder) decode(input []byte, into *Record) (int, error) {
	d.input = input
	d.buffer = *bytes.NewBuffer(input)
	d.json.Reset(&d.buffer, knownFieldsOnly)
	var form *recordForm
	if err := json.UnmarshalDecode(&d.json, &form); err != nil {
		// A record of an unknown kind is likely to have unknown fields, but the kind is the cause.
		if errors.Is(err, json.ErrUnknownName) && form.Kind != nil {
			_, kindErr := kindNamed(*form.Kind)
			err = cmp.Or(kindErr, err)
		}
		return 0, err
	}
	if form == nil {
		return 0, invalid("", `found "null" where an object belongs`)
	}
	record, err := form.record()
	*into = record
	return int(d.json.InputOffset()), err
}

// explain words the library's error for the person who wrote the record.
func (d *decoder) explain(err error) error {
	if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return explainSyntax(e)
	}
	if e, ok := errors.AsType[*json.SemanticError](err); ok {
		return d.explainMeaning(e)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return explainSyntax(&jsontext.SyntacticError{Err: io.ErrUnexpectedEOF})
	}
	return err
}

func explainSyntax(e *jsontext.SyntacticError) error {
	field := fieldAt(e.JSONPointer)
	switch {
	case errors.Is(e, io.ErrUnexpectedEOF):
		return invalid(field, "the record ends too soon; the file may be cut short")
	case errors.Is(e, jsontext.ErrDuplicateName) && e.JSONPointer.Parent() == "":
		return invalid(field, "the field is given twice")
	}
	return invalid(field, "bad JSON at byte %d of the record: %v", e.ByteOffset+1, e.Err)
}

var nameOfKind = map[reflect.Kind]string{
	reflect.String: "a string",
	reflect.Bool:   "true or false",
	reflect.Slice:  "a list",
	reflect.Struct: "an object",
}

func (d *decoder) explainMeaning(e *json.SemanticError) error {
	field := fieldAt(e.JSONPointer)
	if errors.Is(e, json.ErrUnknownName) {
		return invalid(field, "the field is unknown; remove it, or correct its name")
	}
	if e.Err != nil {
		return invalid(field, "%v", e.Err)
	}
	found, _ := jsontext.NewDecoder(bytes.NewReader(d.input[e.ByteOffset:])).ReadToken()
	return invalid(field, "%v", misplaced(found, nameOfKind[e.GoType.Kind()]))
}

// fieldAt returns the record's field that a pointer leads into, fit to be shown.
func fieldAt(pointer jsontext.Pointer) string {
	for name := range pointer.Tokens() {
		return strings.Trim(strconv.Quote(name[:min(len(name), maxName)]), `"`)
	}
	return ""
}
