package replay

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/refold/refold/internal/data"
)

// Row is a row's columns, in order. Its JSON form is an object.
type Row []Cell

// Cell is one column of a row.
type Cell struct {
	Column string
	// Value is as the database holds it: nil, an int64, a float64, a string or a []byte.
	// A native time is RFC 3339 text.
	Value any
}

// Show renders one column for a person, printable and with a long value cut. It writes the value
// as a time if the column is one of timeColumns.
func (r Row) Show(column string, timeColumns []string) string {
	i := slices.IndexFunc(r, func(c Cell) bool { return c.Column == column })
	if i < 0 {
		return "absent"
	}
	declared := data.Column{}
	if slices.Contains(timeColumns, column) {
		declared.Type = data.TypeTime
	}
	return declared.Show(data.FromDriver(r[i].Value))
}

// String renders the row as name=value pairs, printable and with long values cut.
func (r Row) String() string { return r.Describe(nil) }

// Describe is String that writes the values of some columns as times.
func (r Row) Describe(timeColumns []string) string {
	pairs := make([]string, len(r))
	for i, c := range r {
		pairs[i] = c.Column + "=" + r.Show(c.Column, timeColumns)
	}
	return strings.Join(pairs, " ")
}

// MarshalJSON writes an object, or null for a nil Row. Bytes are base64, and a
// number that JSON lacks is a string such as "+Inf".
func (r Row) MarshalJSON() ([]byte, error) {
	if r == nil {
		return []byte("null"), nil
	}
	members := make([]string, len(r))
	for i, c := range r {
		if x, ok := c.Value.(float64); ok && (math.IsInf(x, 0) || math.IsNaN(x)) {
			c.Value = data.Real(x).String()
		}
		name, err := json.Marshal(c.Column)
		if err != nil {
			return nil, err
		}
		value, err := json.Marshal(c.Value)
		if err != nil {
			return nil, err
		}
		members[i] = string(name) + ":" + string(value)
	}
	return []byte("{" + strings.Join(members, ",") + "}"), nil
}

func rowOf(shape *data.Shape, names []string, values []data.Value) Row {
	var row Row
	for i, v := range values {
		if t, isTime := v.Time(); isTime && shape.Columns[shape.Index(names[i])].Type == data.TypeTimestamp {
			v = data.Text(t.Format(time.RFC3339Nano))
		}
		row = append(row, Cell{Column: names[i], Value: v.Driver()})
	}
	return row
}

// timeColumns names the columns whose cells count microseconds since 1970.
func timeColumns(shape *data.Shape) []string {
	var names []string
	for _, c := range shape.Columns {
		if c.Type == data.TypeTime {
			names = append(names, c.Name)
		}
	}
	return names
}
