package schemafile

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.starlark.net/starlark"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/table"
)

// eventForm says what a log's events have, beside their header. It is the codec of the one capability
// that every handled kind carries, whose rows are *eventRow.
type eventForm struct {
	names    []string // of the attributes: data, if the log has any, and then its columns
	hasTime  bool
	decimals bool
}

// eventRow holds a record's attributes, made on first use and shared by its handlers.
type eventRow struct {
	stored []data.Value
	values []starlark.Value // each nil until it is made
	json   jsonReader
}

const dataAttribute = "data"

var headerAttributes = []string{"seq", "kind", "time"}

func (f *eventForm) capability() *history.Capability {
	shape := &data.Shape{Name: "event", Keys: 1, Columns: []data.Column{{Name: "(seq)", Type: data.TypeInt}}}
	for _, name := range f.names {
		shape.Columns = append(shape.Columns, data.Column{Name: name, Nullable: true})
	}
	return &history.Capability{Source: history.HeaderColumns, Table: table.New(shape, f), NewSlot: func() history.Slot {
		row := &eventRow{values: make([]starlark.Value, len(f.names)), json: jsonReader{decimals: f.decimals}}
		return history.Slot{Whole: row, Row: row}
	}}
}

func rowOf(row any) *eventRow { return row.(*eventRow) } //nolint:forcetypeassert // NewSlot makes it so.

func (f *eventForm) Decode(row any, _ int, values []data.Value) error {
	r := rowOf(row)
	r.stored = append(r.stored[:0], values...)
	clear(r.values)
	r.json.recycle()
	return nil
}

func (f *eventForm) Pack(dst []byte, row any) ([]byte, int, error) {
	key := data.Pack(nil, data.Int(0))
	return data.PackAll(append(dst, key...), rowOf(row).stored), len(key), nil
}

func (f *eventForm) Unpack(row any, packed string) error {
	return f.Decode(row, 1, data.UnpackAll(packed)[1:])
}
func (*eventForm) Check([]data.Value) error            { return nil }
func (*eventForm) Mutable() bool                       { return false }
func (*eventForm) Detach(any, int, []data.Value) error { return nil }

// newEvent returns the record in flight, as a handler gets it. It is good only until the next record,
// which is enough, since a handler has nowhere to keep it.
func (f *eventForm) newEvent(record *history.Current, slot int) event {
	return event{form: f, header: record.Header, row: rowOf(record.Slots[slot].Row), means: record.Means[slot]}
}

// toStarlark converts a stored value, by the type that it stands for or else by its class.
func toStarlark(v data.Value, means data.Type, json *jsonReader) (starlark.Value, error) {
	isText := v.Class == data.ClassText || v.Class == data.ClassBlob
	switch {
	case v.Class == data.ClassNull:
		return starlark.None, nil
	case (means == data.TypeJSON || means == data.TypeJSONB) && isText:
		return json.read(v.Text)
	case means == data.TypeJSON:
		return json.read(v.String()) // SQLite may keep a JSON number as one.
	case means == data.TypeDecimal:
		return parseDecimal(v.Text)
	case means == data.TypeBool:
		return starlark.Bool(v.Int != 0), nil
	case means == data.TypeTimestamp && v.Class == data.ClassInt:
		return newInstant(time.UnixMicro(v.Int)), nil
	case v.Class == data.ClassInt:
		return starlark.MakeInt64(v.Int), nil
	case v.Class == data.ClassReal:
		return starlark.Float(v.Float()), nil
	case v.Class == data.ClassBlob:
		return starlark.Bytes(v.Text), nil
	}
	return starlark.String(v.Text), nil
}

// event is the argument of a handler.
type event struct {
	form   *eventForm
	header history.Header
	row    *eventRow
	means  []data.Type
}

func (e *event) String() string      { return fmt.Sprintf("event(%d, %q)", e.header.Seq, e.header.Kind) }
func (*event) Type() string          { return "event" }
func (*event) Freeze()               {}
func (*event) Truth() starlark.Bool  { return true }
func (*event) Hash() (uint32, error) { return 0, errors.New("unhashable: event") }

func (e *event) AttrNames() []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(headerAttributes, e.form.names, []string{dataAttribute}))))
}

func (e *event) Attr(name string) (starlark.Value, error) {
	if i := slices.Index(e.form.names, name); i >= 0 {
		return e.attribute(i)
	}
	switch {
	case name == "seq":
		return starlark.MakeInt64(e.header.Seq), nil
	case name == "kind":
		return starlark.String(e.header.Kind), nil
	case name == "time" && e.form.hasTime:
		return newInstant(e.header.At), nil
	case name == "time" || name == dataAttribute:
		return starlark.None, nil
	}
	return nil, starlark.NoSuchAttrError(fmt.Sprintf("an event has no .%s; a column of the log must be listed in log's columns", name))
}

// attribute converts one of the row's values, if no handler has asked for it yet.
func (e *event) attribute(i int) (starlark.Value, error) {
	if e.row.values[i] != nil {
		return e.row.values[i], nil
	}
	name, means := e.form.names[i], e.means[i]
	if name == dataAttribute {
		means = data.TypeJSON
	}
	value, err := toStarlark(e.row.stored[i], means, &e.row.json)
	if err != nil {
		return nil, fmt.Errorf("e.%s: %w", name, err)
	}
	value.Freeze()
	e.row.values[i] = value
	return value, nil
}
