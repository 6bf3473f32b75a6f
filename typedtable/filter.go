package typedtable

import (
	"reflect"
	"unsafe"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/internal/table"
)

type filterBox = link.Box[table.Filter]

// Filter is a condition on one column. The zero Filter is no condition, and
// leaves no trace in the SQL. A filter on an unknown column, or with a value of
// another type than the column's, fails the read that uses it.
type Filter struct{ filterBox }

// Eq keeps rows whose column equals value. A nil pointer matches NULL.
func Eq[V any](column string, value V) Filter { return filter(column, "=", value) }

// Gt keeps rows whose column is greater than value. Text orders by bytes.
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
	column, access, err := planType(reflect.TypeFor[V](), storage{})
	f := table.Filter{Column: name, Op: op, Type: column.Type, Values: make([]data.Value, len(values)), Err: err}
	for i := 0; i < len(values) && f.Err == nil; i++ {
		f.Values[i], f.Err = access.get(unsafe.Pointer(&values[i]))
	}
	return Filter{link.Hide(f)}
}
