//go:build cgo

package sqlite

import (
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

const maxVariables = 32766

// Write applies a change, many rows to a statement.
func (t *tx) Write(change data.Change) error {
	change.Rows.Sort()
	w := changeWriter{tx: t, change: change}
	if change.Op == data.Insert {
		dropped, err := t.dropIndexesForLoad(change)
		if err != nil {
			return err
		}
		w.orFail = dropped || t.mode != backend.Write
	}
	for first := 0; first < change.Rows.Len(); {
		n := w.rowsInNextStatement(change.Rows.Len() - first)
		err := w.write(first, n)
		if isDuplicateKey(err) {
			return w.findDuplicate(first, n, err)
		}
		if err != nil {
			return err
		}
		first += n
	}
	return nil
}

// changeWriter writes the rows of one change.
type changeWriter struct {
	tx     *tx
	change data.Change
	// orFail says that the rows may go in OR FAIL, which spares each statement a journal
	// of its own. That would override the policy of an application's triggers, so it is
	// only for tables that are known to have none.
	orFail bool
	args   []driver.NamedValue
}

// rowsInNextStatement picks among a few fixed sizes, which keeps the statement cache small.
func (w *changeWriter) rowsInNextStatement(remaining int) int {
	if w.change.Op == data.Delete {
		return 1
	}
	for _, n := range [...]int{128, 64, 32, 16, 8} {
		if remaining >= n && n*len(w.change.Table.Columns) <= maxVariables {
			return n
		}
	}
	return min(remaining, 7)
}

// write writes n rows in one statement.
func (w *changeWriter) write(first, n int) error {
	rows := w.change.Rows
	leading := data.Leading(rows.Row(first), 1)
	f := form{table: w.change.Table, op: w.change.Op, only: w.change.Only, rows: n, orFail: w.orFail}
	f.sharedFirst = strings.HasPrefix(rows.Row(first+n-1), leading)

	w.args = slices.Grow(w.args[:0], n*len(f.table.Columns))
	for i := range n {
		row := rows.Row(first + i)
		if i > 0 && f.sharedFirst {
			row = row[len(leading):]
		}
		for row != "" {
			var v data.Value
			v, row = data.Unpack(row)
			w.args = append(w.args, driver.NamedValue{Ordinal: len(w.args) + 1, Value: v.Driver()})
		}
	}
	return w.tx.execBound(w.tx.db.statementFor(f), w.args)
}

// findDuplicate finds the row of a failed statement whose key was taken, by writing one
// at a time those that did not go in. The transaction is about to be rolled back anyway.
func (w *changeWriter) findDuplicate(first, n int, failure error) error {
	if w.orFail {
		kept, err := backend.Integer(w.tx.Query("SELECT changes()"))
		if err != nil {
			return err
		}
		first += int(kept)
		n = 1
	}
	for i := first; i < first+n; i++ {
		if isDuplicateKey(w.write(i, 1)) {
			return w.change.Duplicate(i)
		}
	}
	return failure
}

// form is what decides the text of a statement that writes rows.
type form struct {
	table  *data.Shape
	op     data.Op
	only   data.ColumnSet
	rows   int
	orFail bool
	// sharedFirst says that the rows have one value in their first column, as sorted rows
	// mostly do, so that it is bound once.
	sharedFirst bool
}

func (db *database) statementFor(f form) string {
	sql, known := db.statements[f]
	if known {
		return sql
	}
	if db.statements == nil || len(db.statements) > 1024 {
		db.statements = map[form]string{}
	}
	db.statements[f] = f.sql()
	return db.statements[f]
}

func (f form) sql() string {
	width := len(f.table.Columns)
	if f.op == data.Delete {
		width = f.table.Keys
	}
	first := "?"
	if f.sharedFirst {
		first = "?1"
	}
	tuple := "(" + first + strings.Repeat(",?", width-1) + ")"
	sql := backend.WriteStatement(data.Change{Table: f.table, Op: f.op, Only: f.only}, tuple+strings.Repeat(","+tuple, f.rows-1))
	if f.orFail {
		return strings.Replace(sql, "INSERT", "INSERT OR FAIL", 1)
	}
	return sql
}
