//go:build cgo

package sqlite

import (
	"database/sql/driver"
	"errors"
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
	w := writer{tx: t, change: c, width: len(c.Table.Columns)}
	if c.Op == data.Delete {
		w.width = c.Table.Keys
	}
	for i, n := 0, 1; i < c.Rows.Len(); i += n {
		if c.Op != data.Delete {
			n = chunk(c.Rows.Len()-i, w.width)
		}
		if err := w.write(i, n); err != nil {
			return w.blame(i, n, err)
		}
	}
	return nil
}

type writer struct {
	*tx
	change data.Change
	width  int
	sql    string
	args   []driver.NamedValue
}

func (w *writer) write(first, n int) error {
	if len(w.args) != n*w.width {
		w.sql = w.statement(n)
		w.args = make([]driver.NamedValue, n*w.width)
	}
	for i := range n {
		row := w.change.Rows.Row(first + i)
		for at := i * w.width; row != ""; at++ {
			var v data.Value
			v, row = data.Unpack(row)
			w.args[at].Ordinal = at + 1
			// Sorted rows repeat their leading text, which need not be boxed again.
			if i > 0 && v.Class == data.ClassText && w.args[at-w.width].Value == v.Text {
				w.args[at].Value = w.args[at-w.width].Value
			} else {
				w.args[at].Value = v.Driver()
			}
		}
	}
	return w.run(w.sql, w.args)
}

// statement returns the SQL for n rows.
func (w *writer) statement(n int) string {
	key := statementKey{w.change.Table, w.change.Op, n, w.loading()}
	w.db.memo.Lock()
	defer w.db.memo.Unlock()
	if sql, known := w.db.statements[key]; known {
		return sql
	}
	if w.db.statements == nil || len(w.db.statements) > 1024 {
		w.db.statements = map[statementKey]string{}
	}
	tuple := "(" + strings.Repeat("?,", w.width-1) + "?)"
	sql := backend.WriteStatement(key.table, key.op, strings.Repeat(tuple+",", n-1)+tuple)
	if key.loading {
		sql = strings.Replace(sql, "INSERT", "INSERT OR FAIL", 1)
	}
	w.db.statements[key] = sql
	return sql
}

type statementKey struct {
	table   *data.Shape
	op      data.Op
	rows    int
	loading bool
}

// loading reports whether the rows may go in OR FAIL, which spares each statement a
// journal of its own. That would override the policy of an application's triggers,
// which a table has none of while a rebuild loads it.
func (w *writer) loading() bool { return w.mode != backend.Write && w.change.Op == data.Insert }

func duplicate(err error) bool {
	e, ok := errors.AsType[sqlite3.Error](err)
	return ok && (e.ExtendedCode == sqlite3.ErrConstraintPrimaryKey || e.ExtendedCode == sqlite3.ErrConstraintRowID)
}

// blame finds the row of a failed statement whose key was taken, by writing one at
// a time those that did not go in. The transaction is about to be rolled back anyway.
func (w *writer) blame(first, n int, err error) error {
	if duplicate(err) && w.loading() {
		kept, err := backend.First(w.Query("SELECT changes()"))
		if err != nil {
			return err
		}
		first, n = first+int(kept[0].Int), 1
	}
	for i := first; i < first+n && duplicate(err); i++ {
		if duplicate(w.write(i, 1)) {
			return backend.Duplicate(w.change, i)
		}
	}
	return err
}
