package typedtable

import (
	"reflect"
	"slices"
	"unsafe"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/internal/table"
)

type filterBox = link.Box[table.Filter]

// Filter is a condition on one column. The zero Filter is no condition, and
// leaves no trace in the SQL. A filter on an unknown column, or with a value of
// another type than the column's, fails the read that uses it. A text column also
// takes a string, and a decimal column a string or an integer.
type Filter struct{ filterBox }

// Eq keeps rows whose column equals value. A nil pointer matches NULL.
func Eq[V any](column string, value V) Filter { return filter(column, "=", value) }

// Gt keeps rows whose column is greater than value. Text orders by bytes, and
// decimals by value.
func Gt[V any](column string, value V) Filter { return filter(column, ">", value) }

// Ge keeps rows whose column is at least value.
func Ge[V any](column string, value V) Filter { return filter(column, ">=", value) }

// Lt keeps rows whose column is less than value.
func Lt[V any](column string, value V) Filter { return filter(column, "<", value) }

// Le keeps rows whose column is at most value.
func Le[V any](column string, value V) Filter { return filter(column, "<=", value) }

// In keeps rows whose column equals one of values, of which there may be 30,000.
// With none, it keeps no row.
func In[V any](column string, values ...V) Filter { return filter(column, "IN", values...) }

// If returns f if wanted, and otherwise the zero Filter.
func (f Filter) If(wanted bool) Filter {
	if wanted {
		return f
	}
	return Filter{}
}

func filter[V any](name, op string, values ...V) Filter {
	t := reflect.TypeFor[V]()
	values = slices.Clone(values)
	convert := func(column data.Column) (data.Type, []data.Value, error) {
		planned, access, err := planType(t, storageOf(t, column))
		converted := make([]data.Value, len(values))
		for i := 0; i < len(values) && err == nil; i++ {
			converted[i], err = access.get(unsafe.Pointer(&values[i]))
		}
		return planned.Type, converted, err
	}
	return Filter{link.Hide(table.Filter{Column: name, Op: op, Convert: convert})}
}

// storageOf returns the tag options under which a column would store a value of some type.
func storageOf(t reflect.Type, column data.Column) storage {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	} else if isSQLNull(t) {
		t = t.Field(0).Type
	}
	isText := hasTextForm(t) || t.Kind() == reflect.String
	switch column.Type {
	case data.TypeDecimal:
		return storage{asDecimal: isText}
	case data.TypeJSONB:
		return storage{asJSON: true, native: true}
	}
	return storage{asText: column.Marshalled && isText}
}
