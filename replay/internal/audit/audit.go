// Package audit reads a table that another program maintains, so that a comparison can diff it with
// a replay. It knows the real table behind the declared one, and the form in which each column
// stores its values. It never writes.
package audit

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/form"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/table"
)

// Table is an external table in one snapshot.
type Table struct {
	*table.External
	DB    backend.Tx
	Shape *data.Shape
	// Real is the table as the database has it. Source is just those of its rows that Where picks.
	Real   *backend.Audited
	Source *backend.Table
	// Columns has the declared ones.
	Columns    []*Column
	Checkpoint Checkpoint
}

// ErrMissing means that the database has no such table.
var ErrMissing = errors.New("the database has no such table; check its name, and name the database that has it with --tables")

// Open finds an external table and its checkpoint in a log. A dot in its name follows a schema's.
func Open(db backend.Tx, declared *table.Table, log history.Reader, head int64) (*Table, error) {
	t, err := find(db, declared)
	if err != nil {
		return nil, err
	}
	if err := t.readCheckpoint(log, head); err != nil {
		return nil, fmt.Errorf("the checkpoint of the external table %s: %w", t.Shape.Name, err)
	}
	return t, nil
}

func find(db backend.Tx, declared *table.Table) (*Table, error) {
	t := &Table{External: declared.External, DB: db, Shape: declared.Shape}
	if err := t.examine(); err != nil {
		return nil, fmt.Errorf("the external table %s cannot be read: %w", t.Shape.Name, err)
	}
	return t, t.findColumns()
}

func (t *Table) examine() (err error) {
	t.Real, err = t.DB.Examine(backend.QuoteDotted(t.Shape.Name))
	if err != nil {
		return err
	}
	if t.Real == nil {
		return ErrMissing
	}
	t.Source, err = t.DB.Describe("(SELECT *" + t.From() + ")")
	if err != nil && t.Where != "" {
		return fmt.Errorf("its where: %w", err)
	}
	return err
}

func (t *Table) findColumns() error {
	named := t.Shape.Names()
	for _, ignored := range t.Leniency.Ignored {
		named = append(named, ignored[0])
	}
	for _, name := range named {
		if t.Real.Column(name) < 0 {
			const format = "the external table %s has no column %s (it has %s); correct the declaration"
			return backend.Incompatible(format, t.Shape.Name, name, strings.Join(t.Source.Names(), ", "))
		}
	}
	for i := range t.Shape.Columns {
		column := t.newColumn(&t.Shape.Columns[i])
		if (column.Type == "money" || strings.HasSuffix(column.Type, "[]")) && column.Declared.Type != data.TypeText {
			const format = "column %s of the external table %s is %s, which is compared only as text; declare it so, or leave it out"
			return backend.Incompatible(format, column.Name, t.Shape.Name, column.Type)
		}
		t.Columns = append(t.Columns, column)
	}
	return nil
}

// From renders a FROM clause for those of the table's rows that meet some conditions.
func (t *Table) From(conditions ...string) string {
	return " FROM " + t.Real.Name + t.Only(conditions...)
}

// Only renders a WHERE clause for those of the table's rows that meet some conditions.
func (t *Table) Only(conditions ...string) string {
	if t.Where != "" {
		conditions = append(slices.Clip(conditions), Enclose(t.Where))
	}
	return backend.Where(conditions)
}

// Enclose puts an author's SQL in brackets, so that a comment at its end stays inside them.
func Enclose(sql string) string {
	sql = strings.TrimRight(sql, "; \t\r\n")
	if strings.Contains(sql, "--") {
		sql += "\n"
	}
	return "(" + sql + ")"
}

// Stored gives each row's declared columns as they are stored, and then the values of some more expressions.
func (t *Table) Stored(more ...string) data.Rows { return t.DB.Stream(t.selectStored(more)) }

func (t *Table) selectStored(more []string) string {
	var selected []string
	for _, column := range t.Columns {
		selected = append(selected, column.Select)
	}
	return "SELECT " + strings.Join(slices.Concat(selected, more), ", ") + t.From()
}

// Read gives each of a stored row's values as its declared type would have it, in place.
func (t *Table) Read(row []data.Value) {
	for i, column := range t.Columns {
		row[i] = column.read(row[i])
	}
}

// Identity packs a key, which is stored or expected, so that two which differ only in spelling come out the same.
func (t *Table) Identity(row []data.Value, isStored bool) string {
	var identity []byte
	for i, column := range t.Columns[:t.Shape.Keys] {
		v := row[i]
		if isStored {
			v = column.readInAnyForm(v)
		}
		if column.Declared.Type == data.TypeAny && v.Class == data.ClassReal {
			v = form.Form{}.Read(data.TypeInt, v) // SQL takes 8.0 for 8.
		}
		if column.Collation != "" {
			v.Text = strings.ToLower(strings.TrimRight(v.Text, " "))
		}
		identity = data.Pack(identity, v)
	}
	return string(identity)
}

// Scan gives the table's rows by value. It is what a diff reads.
func (t *Table) Scan(_ *backend.Table, _ []string) data.Rows {
	return func(yield func([]data.Value, error) bool) {
		for row, err := range t.DB.Sweep(t.selectStored(nil)) {
			if err == nil {
				t.Read(row)
			}
			if !yield(row, err) {
				return
			}
		}
	}
}

// Restate gives each value of some expected rows, or keys, as it would read once it was stored, in place.
func (t *Table) Restate(rows [][]data.Value) error {
	if len(rows) == 0 {
		return nil
	}
	for i, column := range t.Columns[:len(rows[0])] {
		// A document loses only its spelling in a column that is meant for one.
		if !column.HasForm || column.Declared.Type == data.TypeJSONB && column.Means == data.TypeJSON {
			continue
		}
		written := make([]data.Value, len(rows))
		for r, row := range rows {
			written[r] = column.form.Write(column.Declared.Type, row[i])
		}
		stored, err := t.DB.Convert(column.AuditedColumn, written)
		if err != nil {
			return err
		}
		for r, v := range stored {
			// A value that the column would refuse stays as it is, and so differs from whatever is there.
			v = column.read(v)
			isKept := v.Class == rows[r][i].Class || column.Declared.Type == data.TypeAny && v.Class != data.ClassOther
			if isKept && column.IsOfItsType(rows[r][i]) {
				rows[r][i] = v
			}
		}
	}
	return nil
}
