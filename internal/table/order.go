package table

import (
	"slices"
	"strings"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// Order is an order of a table's rows: by some columns, and then by its key. NULL comes first.
type Order struct {
	columns    []comparison
	descending bool
}

// Order plans an order of the table under the alias t. args takes the parameters of its conditions.
func (t *Table) Order(db backend.Dialect, names []string, descending bool, args *backend.Args) (Order, error) {
	order := Order{descending: descending}
	for _, name := range t.Shape.EndingWithKey(names) {
		column, err := t.Column(name)
		if err != nil {
			return Order{}, err
		}
		if column.Unordered {
			return Order{}, &data.ValueError{Table: t.Shape.Name, Column: name, Err: ErrUnordered}
		}
		order.columns = append(order.columns, comparison{db: db, alias: "t", column: column, args: args})
	}
	return order, nil
}

// Clause renders the ORDER BY clause.
func (o Order) Clause() string {
	direction, nulls := "", " NULLS FIRST"
	if o.descending {
		direction, nulls = " DESC", " NULLS LAST"
	}
	var terms []string
	for _, c := range o.columns {
		term := c.byValue(c.name()) + direction
		if c.column.Nullable {
			term += nulls
		}
		terms = append(terms, term)
	}
	return " ORDER BY " + strings.Join(terms, ", ")
}

// After renders the condition that a row comes later than one whose columns valueOf gives.
func (o Order) After(valueOf func(column string) (data.Value, error)) (string, error) {
	values := make([]data.Value, len(o.columns))
	for i, c := range o.columns {
		var err error
		values[i], err = valueOf(c.column.Name)
		if err != nil {
			return "", err
		}
	}
	return o.after(o.columns, values), nil
}

func (o Order) after(columns []comparison, values []data.Value) string {
	op := ">"
	if o.descending {
		op = "<"
	}
	// One comparison of rows lets the database seek in an index, but it is not true of any NULL.
	if !slices.ContainsFunc(columns, func(c comparison) bool { return c.column.Nullable }) {
		var names, parameters []string
		for i, c := range columns {
			names = append(names, c.byValue(c.name()))
			parameters = append(parameters, c.byValue(c.args.Add(c.column.Parameter(values[i]))))
		}
		return "(" + strings.Join(names, ", ") + ") " + op + " (" + strings.Join(parameters, ", ") + ")"
	}
	first, value := columns[0], values[0]
	var beyond string
	switch {
	case value.Class == data.ClassNull && o.descending:
		beyond = "FALSE"
	case value.Class == data.ClassNull:
		beyond = first.name() + " IS NOT NULL"
	case o.descending:
		beyond = first.render(op, value) + " OR " + first.name() + " IS NULL"
	default:
		beyond = first.render(op, value)
	}
	if len(columns) == 1 {
		return "(" + beyond + ")"
	}
	return "(" + beyond + " OR " + first.render("=", value) + " AND " + o.after(columns[1:], values[1:]) + ")"
}
