// Package audit reads a table that another program maintains, so that a comparison can diff it with
// a replay. It also writes the SQL that would repair that table. It never writes the table itself.
package audit

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/table"
)

// Table is an external table in one snapshot.
type Table struct {
	db    backend.Tx
	shape *data.Shape
	// Actual is the table as the database has it.
	Actual *backend.Table
	// Through is the last seq that its program has folded.
	Through int64
}

// Open finds an external table and its checkpoint. A dot in its name follows a schema's.
func Open(db backend.Tx, declared *table.Table, head int64) (*Table, error) {
	t := &Table{db: db, shape: declared.Shape}
	var err error
	t.Actual, err = db.Describe(strings.ReplaceAll(backend.Quote(t.shape.Name), ".", `"."`))
	if err != nil {
		return nil, fmt.Errorf("the external table %s cannot be read: %w", t.shape.Name, err)
	}
	for _, name := range t.shape.Names() {
		if !t.Actual.Has([]string{name}) {
			const format = "the external table %s has no column %s (it has %s); correct the declaration"
			return nil, backend.Incompatible(format, t.shape.Name, name, strings.Join(t.Actual.Names(), ", "))
		}
	}
	for i, column := range t.columns() {
		if (column.Type == "money" || strings.HasSuffix(column.Type, "[]")) && t.shape.Columns[i].Type != data.TypeText {
			const format = "column %s of the external table %s is %s, which is compared only as text; declare it so, or leave it out"
			return nil, backend.Incompatible(format, column.Name, t.shape.Name, column.Type)
		}
	}
	t.Through = head
	if query := declared.External.Through; query != "" {
		checkpoint, err := readCheckpoint(db, query)
		if err != nil {
			return nil, fmt.Errorf("the checkpoint of the external table %s: %w", t.shape.Name, err)
		}
		t.Through = min(checkpoint, head)
	}
	return t, nil
}

// readCheckpoint takes no row, or NULL, to mean that nothing has been folded yet.
func readCheckpoint(db backend.Tx, query string) (int64, error) {
	source := "(" + strings.TrimRight(query, "; \t\r\n") + "\n)"
	described, err := db.Describe(source)
	if err != nil {
		return 0, err
	}
	var found []data.Value
	for row, err := range db.Query("SELECT * FROM " + source + " h LIMIT 2") {
		if err != nil {
			return 0, err
		}
		found = append(found, row...)
	}
	if len(found) > 1 || len(described.Columns) > 1 {
		return 0, errors.New("its query gives several values; make it give one")
	}
	if len(found) == 0 || found[0].Class == data.ClassNull {
		return history.Start, nil
	}
	if seq := convert(found[0], data.TypeInt, ""); seq.Class == data.ClassInt {
		return seq.Int, nil
	}
	return 0, fmt.Errorf("its query gives %s, which is not a position", found[0].Describe())
}

// Scan gives the table's rows with each value as its declared type would have it, where it has such
// a value. It is what a diff reads.
func (t *Table) Scan(_ *backend.Table, _ []string) data.Rows { return t.scan() }

// scan gives each row's converted values, and then those of some more expressions.
func (t *Table) scan(more ...string) data.Rows {
	columns := t.columns()
	var selected []string
	for _, column := range columns {
		selected = append(selected, t.Actual.Select("t", column.Name))
	}
	rows := t.db.Stream("SELECT " + strings.Join(slices.Concat(selected, more), ", ") + " FROM " + t.Actual.Name + " t")
	return func(yield func([]data.Value, error) bool) {
		for row, err := range rows {
			for i := 0; i < len(columns) && err == nil; i++ {
				row[i] = convert(row[i], t.shape.Columns[i].Type, columns[i].Means)
			}
			if !yield(row, err) {
				return
			}
		}
	}
}

// columns returns the real column behind each declared one.
func (t *Table) columns() []backend.Column {
	columns := make([]backend.Column, len(t.shape.Columns))
	for i, declared := range t.shape.Columns {
		columns[i], _ = t.Actual.Column(declared.Name)
	}
	return columns
}

// CheckSpelling refuses an expected row with a UUID that its column would spell otherwise. That would
// count as a difference for ever, and its patch would delete a row that is right.
func (t *Table) CheckSpelling(expected []data.Value) error {
	columns := t.columns()
	for i, v := range expected {
		if columns[i].Type == "uuid" && v.Class == data.ClassText && !storedUUID.MatchString(v.Text) {
			const format = "column %s of the external table %s is a uuid, and a handler gave it %s; put it in lower case, with hyphens"
			return backend.Incompatible(format, columns[i].Name, t.shape.Name, v.Describe())
		}
	}
	return nil
}

var storedUUID = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
