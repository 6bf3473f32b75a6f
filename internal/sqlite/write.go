//go:build cgo

package sqlite

import (
	"database/sql/driver"
	"errors"
	"slices"
	"strings"

	"github.com/mattn/go-sqlite3"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

const maxVariables = 32766

// chunk returns how many of the remaining rows the next statement takes. A few
// fixed sizes keep the statement cache small.
func chunk(remaining, width int) int {
	for _, n := range [...]int{128, 32, 8} {
		if remaining >= n && n*width <= maxVariables {
			return n
		}
	}
	return min(remaining, 7)
}

// Write applies a change, many rows to a statement.
func (t *tx) Write(c data.Change) error {
	w := writer{tx: t, rows: c.Rows, form: form{table: c.Table, op: c.Op}}
	if c.Op == data.Insert {
		stripped, err := t.strip(c)
		if w.form.bare = stripped || t.mode != backend.Write; err != nil {
			return err
		}
	}
	for i, n := 0, 1; i < c.Rows.Len(); i += n {
		if c.Op != data.Delete {
			n = chunk(c.Rows.Len()-i, len(c.Table.Columns))
		}
		if err := w.write(i, n); duplicate(err) {
			return w.blame(c, i, n, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

type writer struct {
	*tx
	rows *data.Batch
	form form
	args []driver.NamedValue
}

// form is what decides a statement's text.
type form struct {
	table *data.Shape
	op    data.Op
	rows  int
	// shared says that the rows have one value in their first column, as sorted rows
	// mostly do, so that it is bound once.
	shared bool
	// bare says that the rows may go in OR FAIL, which spares the statement a journal
	// of its own. That would override the policy of an application's triggers, so it
	// is for tables that are stripped, or that a rebuild is loading.
	bare bool
}

func (f form) sql() string {
	width := len(f.table.Columns)
	if f.op == data.Delete {
		width = f.table.Keys
	}
	rest := strings.Repeat(",?", width-1) + ")"
	next := ",(?" + rest
	if f.shared {
		next = ",(?1" + rest
	}
	sql := backend.WriteStatement(f.table, f.op, strings.Repeat(next, f.rows)[1:])
	if f.bare {
		return strings.Replace(sql, "INSERT", "INSERT OR FAIL", 1)
	}
	return sql
}

func (w *writer) write(first, n int) error {
	leading := data.Leading(w.rows.Row(first), 1)
	w.form.rows, w.form.shared = n, strings.HasPrefix(w.rows.Row(first+n-1), leading)
	w.args = slices.Grow(w.args[:0], n*len(w.form.table.Columns))
	for i := range n {
		row := w.rows.Row(first + i)
		if i > 0 && w.form.shared {
			row = row[len(leading):]
		}
		for row != "" {
			var v data.Value
			v, row = data.Unpack(row)
			w.args = append(w.args, driver.NamedValue{Ordinal: len(w.args) + 1, Value: v.Driver()})
		}
	}
	sql, known := w.db.statements[w.form]
	if !known {
		if w.db.statements == nil || len(w.db.statements) > 1024 {
			w.db.statements = map[form]string{}
		}
		sql = w.form.sql()
		w.db.statements[w.form] = sql
	}
	return w.run(sql, w.args)
}

func duplicate(err error) bool {
	e, ok := errors.AsType[sqlite3.Error](err)
	return ok && (e.ExtendedCode == sqlite3.ErrConstraintPrimaryKey || e.ExtendedCode == sqlite3.ErrConstraintRowID)
}

// blame finds the row of a failed statement whose key was taken, by writing one at
// a time those that did not go in. The transaction is about to be rolled back anyway.
func (w *writer) blame(c data.Change, first, n int, err error) error {
	if w.form.bare {
		kept, err := backend.First(w.Query("SELECT changes()"))
		if err != nil {
			return err
		}
		first, n = first+int(kept[0].Int), 1
	}
	for i := first; i < first+n; i++ {
		if duplicate(w.write(i, 1)) {
			return c.Duplicate(i)
		}
	}
	return err
}
