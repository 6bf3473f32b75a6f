package table

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// Filter is one condition on a column. The zero Filter is no condition.
type Filter struct {
	Column string
	Op     string // as SQL spells it
	Type   data.Type
	Values []data.Value
	Err    error // what was wrong with the values, for the read to report
}

// Column finds a column that a query names.
func (t *Table) Column(name string) (data.Column, error) {
	i := t.Shape.Index(name)
	if i < 0 {
		return data.Column{}, fmt.Errorf("%s has no column %q; it has %s", t.Shape.Name, name, strings.Join(t.Shape.Names(), ", "))
	}
	return t.Shape.Columns[i], nil
}

// Conditions renders filters against the table under an alias.
func (t *Table) Conditions(alias string, filters []Filter, args *backend.Args) ([]string, error) {
	var conditions []string
	for _, f := range filters {
		column, err := t.Column(f.Column)
		if err != nil {
			return nil, err
		}
		if err := f.check(column); err != nil {
			return nil, &data.ValueError{Table: t.Shape.Name, Column: column.Name, Err: err}
		}
		conditions = append(conditions, f.condition(alias+"."+backend.Quote(f.Column), args))
	}
	return conditions, nil
}

func (f Filter) check(column data.Column) error {
	widens := f.Type == data.TypeInt && column.Type == data.TypeReal
	if f.Err == nil && f.Type != column.Type && !widens {
		return fmt.Errorf("the filter's value is %s, but the column is %s", f.Type, column.Type)
	}
	if f.Err == nil && f.Op != "=" && f.Op != "IN" && (column.Unordered || f.hasJSONNumber()) {
		return ErrUnordered
	}
	return f.Err
}

// hasJSONNumber catches a type that does not show whether it holds numbers until it has a value.
func (f Filter) hasJSONNumber() bool {
	return f.Type == data.TypeJSON && slices.ContainsFunc(f.Values, func(v data.Value) bool { return strings.IndexAny(v.Text, "-0123456789") == 0 })
}

// ErrUnordered refuses a range or an order that would give a wrong answer.
var ErrUnordered = errors.New("it is stored as JSON text, in which numbers and times do not sort by value; " +
	"keep an integer, a float or a time in a column of its own for that")

func (f Filter) condition(column string, args *backend.Args) string {
	switch {
	case f.Op == "IN":
		return args.In(column, f.Values)
	case f.Op == "=" && f.Values[0].Class == data.ClassNull:
		return column + " IS NULL"
	}
	return column + " " + f.Op + " " + args.Add(f.Values...)
}
