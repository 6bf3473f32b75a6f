package audit

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/table"
)

// This file runs the query that says which rows a table should have.

const throughParameter = ":through"

// sqlPieces finds the parameter and a closing semicolon, and also whatever could hold their text without meaning it.
var sqlPieces = regexp.MustCompile(`'[^']*'|"[^"]*"|--.*|(?s:/\*.*?\*/|\$\$.*?\$\$)|::|;|` + throughParameter + `\b`)

// QueryStops reports whether the table's query can be told at which record to stop.
func (t *Table) QueryStops() bool {
	return slices.Contains(sqlPieces.FindAllString(t.Expect, -1), throughParameter)
}

// Query gives by value the rows that the table's query finds in the log's database, as of a seq.
func (t *Table) Query(log backend.Tx, through int64) data.Rows {
	fail := func(err error) error { return fmt.Errorf("the expect of the external table %s: %w", t.Shape.Name, err) }
	result, err := t.describeQuery(log, through)
	if err != nil {
		return data.Failed[[]data.Value](fail(err))
	}
	return func(yield func([]data.Value, error) bool) {
		for row, err := range result.Scan(nil, nil) {
			if err == nil {
				err = result.checkTypes(row)
			}
			if err != nil {
				yield(nil, fail(err))
				return
			}
			if !yield(row, nil) {
				return
			}
		}
	}
}

// describeQuery presents the query's result as a table, so that its values are read as stored ones are.
func (t *Table) describeQuery(log backend.Tx, through int64) (*Table, error) {
	source := Enclose(sqlPieces.ReplaceAllStringFunc(t.Expect, func(piece string) string {
		switch piece {
		case throughParameter:
			return fmt.Sprintf("CAST(%d AS bigint)", through)
		case ";":
			return " "
		}
		return piece
	}))
	described, err := log.Describe(source)
	if err != nil {
		return nil, err
	}
	names := described.Names()
	// SQLite tells a second column of one name apart by a colon and a number.
	isRepeated := func(name string) bool {
		return slices.Contains(names, name+":1") || slices.Contains(names[slices.Index(names, name)+1:], name)
	}
	if i := slices.IndexFunc(t.Shape.Names(), isRepeated); i >= 0 {
		return nil, fmt.Errorf("it gives two columns named %s; leave one out", t.Shape.Columns[i].Name)
	}
	result := &Table{External: new(table.External), DB: log, Shape: t.Shape, Real: &backend.Audited{Name: source + " e"}}
	for _, column := range t.Columns {
		given := &backend.AuditedColumn{Column: backend.Column{Name: column.Declared.Name}, Select: "NULL"}
		if found, isGiven := described.Column(given.Name); isGiven {
			given = &backend.AuditedColumn{Column: found, Select: described.Select("e", found.Name)}
		} else if !column.Ignored {
			return nil, fmt.Errorf("it gives no column %s (it gives %s); name one so, with AS", given.Name, strings.Join(names, ", "))
		}
		result.Real.Columns = append(result.Real.Columns, given)
		result.Columns = append(result.Columns, result.newColumn(column.Declared))
	}
	return result, nil
}

func (t *Table) checkTypes(row []data.Value) error {
	for i, column := range t.Columns {
		if !column.IsOfItsType(row[i]) || row[i].Class == data.ClassNull && !column.Declared.Nullable {
			const format = "at %s it gives %s for column %s, which its declared type does not allow; correct the one or the other"
			return fmt.Errorf(format, t.Shape.Describe(string(data.PackAll(nil, row[:t.Shape.Keys]))), row[i].Describe(), column.Name)
		}
	}
	return nil
}
