package typedtable

import (
	"fmt"
	"reflect"
	"strings"
	"unsafe"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/link"
)

type filterBox = link.Box[link.Filter]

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
	column, access, err := planType(reflect.TypeFor[V](), false)
	f := link.Filter{Column: name, Op: op, Type: column.Type, Values: make([]data.Value, len(values)), Err: err}
	for i := 0; i < len(values) && f.Err == nil; i++ {
		f.Values[i], f.Err = access.get(unsafe.Pointer(&values[i]))
	}
	return Filter{link.Hide(f)}
}

func (c *codec) column(name string) (*field, error) {
	i := c.shape.Index(name)
	if i < 0 {
		return nil, fmt.Errorf("%s has no column %q; it has %s", c.shape.Name, name, strings.Join(c.shape.Names(), ", "))
	}
	return &c.fields[i], nil
}

func (c *codec) Conditions(alias string, filters []link.Filter, args *backend.Args) ([]string, error) {
	var conditions []string
	for _, f := range filters {
		if f.Op == "" {
			continue
		}
		column, err := c.column(f.Column)
		if err != nil {
			return nil, err
		}
		if f.Err != nil {
			return nil, c.refuse(column, f.Err)
		}
		if f.Type != column.Type && (f.Type != data.TypeInt || column.Type != data.TypeReal) {
			return nil, c.refuse(column, fmt.Errorf("the filter's value is %s, but the column is %s", f.Type, column.Type))
		}
		name := alias + "." + backend.Quote(f.Column)
		switch {
		case len(f.Values) == 0:
			conditions = append(conditions, "FALSE")
		case f.Op == "=" && f.Values[0].Class == data.ClassNull:
			conditions = append(conditions, name+" IS NULL")
		case f.Op == "IN":
			conditions = append(conditions, name+" IN ("+args.Add(f.Values...)+")")
		default:
			conditions = append(conditions, name+" "+f.Op+" "+args.Add(f.Values...))
		}
	}
	return conditions, nil
}
