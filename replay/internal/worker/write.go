package worker

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/document"
	"github.com/refold/refold/internal/form"
	"github.com/refold/refold/internal/table"
	"github.com/refold/refold/internal/timetext"
)

// Write is a row that a worker has put, or a key that it has deleted.
type Write struct {
	Table *table.Table
	// Packed is the row or the key. The key is its first KeyLen bytes.
	Packed  []byte
	KeyLen  int
	Removes bool
	// Seq is the record that made the write, or history.Start if the worker did not say.
	Seq int64
}

// Key returns the packed key.
func (w Write) Key() string { return string(w.Packed[:w.KeyLen]) }

// Row returns the packed row, or nil for a removal.
func (w Write) Row() []byte {
	if w.Removes {
		return nil
	}
	return w.Packed
}

func decodeWrite(m *message, seq int64, tables []*table.Table) (w Write, err error) {
	w = Write{Removes: m.Delete != nil, Seq: seq}
	w.Table, err = findTable(*cmp.Or(m.Put, m.Delete), tables)
	if err != nil {
		return w, err
	}
	if err := checkNames(m.Row, w.Table); err != nil {
		return w, err
	}
	err = w.pack(m.Row)
	return w, err
}

func findTable(name string, tables []*table.Table) (*table.Table, error) {
	if i := slices.IndexFunc(tables, func(t *table.Table) bool { return t.Shape.Name == name }); i >= 0 {
		return tables[i], nil
	}
	var names []string
	for _, t := range tables {
		names = append(names, t.Shape.Name)
	}
	return nil, fmt.Errorf("no projection with worker = True has the table %.80q; they have %s", name, strings.Join(names, ", "))
}

func isIgnored(t *table.Table, column string) bool {
	return t.External.Leniency.Ignores(document.Path{column})
}

func checkNames(row map[string]jsontext.Value, t *table.Table) error {
	var unknown []string
	for name := range row {
		if t.Shape.Index(name) < 0 && !isIgnored(t, name) {
			unknown = append(unknown, name)
		}
	}
	if unknown == nil {
		return nil
	}
	const format = "%s has no declared column %.80q; it has %s. Declare it, or leave it out"
	return fmt.Errorf(format, t.Shape.Name, slices.Min(unknown), strings.Join(t.Shape.Names(), ", "))
}

// wanted says how a worker writes a value of each type.
var wanted = map[data.Type]string{
	data.TypeText:      "text, and takes a string with no NUL",
	data.TypeInt:       "int, and takes a whole number of 64 bits or a string of one",
	data.TypeReal:      "float, and takes a number",
	data.TypeBool:      "bool, and takes true or false",
	data.TypeTimestamp: "time, and takes a string such as 2026-03-01T10:00:00Z",
	data.TypeDecimal:   "decimal, and takes a number or a string of one",
	data.TypeJSONB:     "json, and takes a value with no NUL and no number of over 1,000 digits",
	data.TypeBlob:      "bytes, and takes a string in base64",
}

func (w *Write) pack(row map[string]jsontext.Value) error {
	shape := w.Table.Shape
	columns := shape.Columns
	if w.Removes {
		columns = columns[:shape.Keys]
	}
	for i := range columns {
		v, err := w.valueOf(&columns[i], row[columns[i].Name])
		if err != nil {
			return err
		}
		w.Packed = data.Pack(w.Packed, v)
		if i < shape.Keys {
			w.KeyLen = len(w.Packed)
		}
	}
	if w.KeyLen > data.MaxKey {
		return fmt.Errorf("the key takes %d bytes, over the limit of %d", w.KeyLen, data.MaxKey)
	}
	return nil
}

// valueOf takes nil for a column that the row lacks.
func (w *Write) valueOf(column *data.Column, given jsontext.Value) (data.Value, error) {
	if given == nil && isIgnored(w.Table, column.Name) {
		return data.Value{}, nil
	}
	if given == nil {
		return data.Value{}, fmt.Errorf("the row lacks column %s of %s", column.Name, w.Table.Shape.Name)
	}
	v, isOfItsType := decodeValue(given, column)
	if !isOfItsType {
		return v, fmt.Errorf("column %s of %s is declared as %s, but got %.80s", column.Name, w.Table.Shape.Name, wanted[column.Type], given)
	}
	return v, nil
}

// decodeValue returns a value as its column holds it, and false if it is of another type.
func decodeValue(given jsontext.Value, column *data.Column) (data.Value, bool) {
	kind, text := given.Kind(), string(given)
	if kind == 'n' && column.Nullable {
		return data.Value{}, true
	}
	if column.Type == data.TypeJSONB {
		v, isJSON := form.JSON(data.Text(text))
		return v, isJSON && !data.JSONHoldsNUL(v.Text)
	}
	if kind == '"' {
		unquoted, _ := jsontext.AppendUnquote(nil, given) // Half a surrogate pair becomes U+FFFD, as it does in a database.
		return decodeString(string(unquoted), column.Type)
	}
	if kind == '0' {
		return decodeNumber(text, column.Type)
	}
	return data.Bool(kind == 't'), column.Type == data.TypeBool && (kind == 't' || kind == 'f')
}

func decodeString(text string, of data.Type) (data.Value, bool) {
	switch of {
	case data.TypeText:
		return data.Text(text), data.CheckText(text) == nil
	case data.TypeBlob:
		bytes, err := base64.StdEncoding.DecodeString(text)
		return data.Blob(string(bytes)), err == nil
	case data.TypeTimestamp:
		t, isTime := timetext.Stored(text)
		v, err := data.Time(t)
		return v, isTime && err == nil
	case data.TypeInt, data.TypeDecimal: // JavaScript would round these as numbers.
		return decodeNumber(text, of)
	}
	return data.Value{}, false
}

func decodeNumber(text string, of data.Type) (data.Value, bool) {
	switch of {
	case data.TypeInt, data.TypeReal:
		v := form.Form{}.Read(of, data.Text(text))
		return v, v.Class == of.Class()
	case data.TypeDecimal:
		canonical, err := data.CanonicalDecimal(text)
		return data.Text(canonical), err == nil
	}
	return data.Value{}, false
}
