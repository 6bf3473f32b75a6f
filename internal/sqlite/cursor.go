//go:build cgo

package sqlite

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"

	"github.com/mattn/go-sqlite3"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

func (t *tx) Query(sql string, args ...data.Value) data.Rows {
	return t.query(context.Background(), sql, args)
}

func (t *tx) Stream(sql string, args ...data.Value) data.Rows { return t.query(t.ctx, sql, args) }

// MergesJoins is false, since SQLite has only nested loops.
func (t *tx) MergesJoins() bool { return false }

// Send has nothing to do, since Queue runs its queries at once.
func (t *tx) Send() error { return nil }

func (t *tx) Queue(queries []backend.Query, read func(int, data.Rows) error) error {
	for i, q := range queries {
		if err := read(i, t.Query(q.SQL, q.Args...)); err != nil {
			return err
		}
	}
	return nil
}

// query reads a few rows each time that it has the connection, and yields them after it
// has let go, so that the caller can run other statements meanwhile.
func (t *tx) query(ctx context.Context, sql string, args []data.Value) data.Rows {
	return func(yield func([]data.Value, error) bool) {
		if err := t.restoreIndexesFor(sql); err != nil {
			yield(nil, err)
			return
		}
		c := &cursor{tx: t}
		err := t.start(sql, func(conn *sqlite3.SQLiteConn) error { return c.open(ctx, conn, sql, args) })
		defer func() {
			if err == nil { // The caller stopped early.
				_ = t.withConn(c.close)
			}
		}()
		for {
			for i := 0; i < len(c.page); i += len(c.raw) {
				if !yield(c.page[i:i+len(c.raw)], nil) {
					return
				}
			}
			if err != nil {
				break
			}
			c.page = c.page[:0]
			err = t.withConn(c.fetch)
		}
		if !errors.Is(err, io.EOF) {
			yield(nil, err)
		}
	}
}

// cursor is a result that is being read. Its methods need the connection.
type cursor struct {
	tx   *tx
	rows driver.Rows
	raw  []driver.Value // one row, as the driver gives it
	page []data.Value   // the rows last fetched, end to end
}

func (c *cursor) open(ctx context.Context, conn *sqlite3.SQLiteConn, sql string, args []data.Value) error {
	rows, err := conn.QueryContext(ctx, withPlainParameters(sql, len(args)), bind(args))
	if err != nil {
		return err
	}
	c.rows = rows
	c.raw = make([]driver.Value, len(rows.Columns()))
	c.page = make([]data.Value, 0, 2*len(c.raw))
	c.tx.cursors = append(c.tx.cursors, c)
	return c.fetch(conn)
}

// fetch adds rows to the page. At the end of the result it returns io.EOF. Any error
// closes the cursor.
func (c *cursor) fetch(conn *sqlite3.SQLiteConn) error {
	err := c.fill(conn)
	if c.tx.unlocked == nil {
		return err
	}
	if changed := c.tx.unlocked.checkUnchanged(); changed != nil {
		c.page = nil
		_ = c.close(conn)
		return changed
	}
	return err
}

func (c *cursor) fill(conn *sqlite3.SQLiteConn) error {
	const maxRows, maxBytes = 64, 64 << 10
	for n, size := 0, 0; n < maxRows && size < maxBytes; n++ {
		if err := c.rows.Next(c.raw); err != nil {
			_ = c.close(conn) // It would only repeat err.
			return err
		}
		for _, x := range c.raw {
			v := data.FromDriver(x)
			c.page = append(c.page, v)
			size += len(v.Text)
		}
	}
	return nil
}

func (c *cursor) close(*sqlite3.SQLiteConn) error {
	c.tx.cursors = slices.DeleteFunc(c.tx.cursors, func(open *cursor) bool { return open == c })
	return c.rows.Close()
}

// closeCursors closes the results that a caller left open. One that stayed open would
// keep the connection on this transaction's snapshot, even after a commit or a rollback.
func (t *tx) closeCursors() {
	_ = t.withConn(func(conn *sqlite3.SQLiteConn) error {
		for len(t.cursors) > 0 {
			_ = t.cursors[0].close(conn)
		}
		return nil
	})
}

var numberedParameter = regexp.MustCompile(`\$\d+`)

// withPlainParameters writes many parameters as question marks, if each is used once and in
// order. SQLite looks up each numbered one among all those before it.
func withPlainParameters(sql string, n int) string {
	const many = 64
	if n < many {
		return sql
	}
	next, inOrder := 1, true
	plain := numberedParameter.ReplaceAllStringFunc(sql, func(parameter string) string {
		inOrder = inOrder && parameter[1:] == strconv.Itoa(next)
		next++
		return "?"
	})
	if !inOrder || next != n+1 {
		return sql
	}
	return plain
}
