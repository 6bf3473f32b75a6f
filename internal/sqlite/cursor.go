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
	return t.query(context.Background(), openDriverRows, sql, args)
}

func (t *tx) Stream(sql string, args ...data.Value) data.Rows {
	return t.query(t.ctx, openDriverRows, sql, args)
}

func (t *tx) Sweep(sql string, args ...data.Value) data.Rows {
	return t.query(t.ctx, openSweep, sql, args)
}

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
func (t *tx) query(ctx context.Context, open opener, sql string, args []data.Value) data.Rows {
	return func(yield func([]data.Value, error) bool) {
		if err := t.restoreIndexesFor(sql); err != nil {
			yield(nil, err)
			return
		}
		c := &cursor{tx: t}
		err := t.start(sql, func(conn *sqlite3.SQLiteConn) error { return c.open(ctx, open, conn, sql, args) })
		defer func() {
			if err == nil { // The caller stopped early.
				_ = t.withConn(c.close)
			}
		}()
		for {
			for i := 0; i < len(c.page); i += c.width {
				if !yield(c.page[i:i+c.width], nil) {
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

// result is a statement that is running.
type result interface {
	width() int
	// fill adds some rows to a page, end to end. After the last it returns io.EOF.
	fill(page []data.Value) ([]data.Value, error)
	close()
}

type opener func(ctx context.Context, conn *sqlite3.SQLiteConn, sql string, args []data.Value) (result, error)

// cursor is a result that is being read. Its methods need the connection.
type cursor struct {
	tx     *tx
	result result // nil once it is closed
	width  int
	page   []data.Value // the rows last fetched
}

func (c *cursor) open(ctx context.Context, open opener, conn *sqlite3.SQLiteConn, sql string, args []data.Value) (err error) {
	c.result, err = open(ctx, conn, withPlainParameters(sql, len(args)), args)
	if err != nil {
		return err
	}
	c.width = c.result.width()
	c.page = make([]data.Value, 0, 2*c.width)
	c.tx.cursors = append(c.tx.cursors, c)
	return c.fetch(conn)
}

// fetch adds rows to the page. At the end of the result it returns io.EOF. Any error
// closes the cursor.
func (c *cursor) fetch(conn *sqlite3.SQLiteConn) (err error) {
	if c.result == nil {
		return backend.ErrEnded
	}
	c.page, err = c.result.fill(c.page)
	if err != nil {
		_ = c.close(conn)
	}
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

func (c *cursor) close(*sqlite3.SQLiteConn) error {
	c.tx.cursors = slices.DeleteFunc(c.tx.cursors, func(open *cursor) bool { return open == c })
	if c.result != nil {
		c.result.close()
		c.result = nil
	}
	return nil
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

// driverRows is a result that the driver reads, from a statement that it keeps prepared.
type driverRows struct {
	rows driver.Rows
	raw  []driver.Value // one row, as the driver gives it
}

func openDriverRows(ctx context.Context, conn *sqlite3.SQLiteConn, sql string, args []data.Value) (result, error) {
	rows, err := conn.QueryContext(ctx, sql, bind(args))
	if err != nil {
		return nil, err
	}
	return &driverRows{rows: rows, raw: make([]driver.Value, len(rows.Columns()))}, nil
}

func (d *driverRows) width() int { return len(d.raw) }

func (d *driverRows) fill(page []data.Value) ([]data.Value, error) {
	const maxRows, maxBytes = 64, 64 << 10
	for n, size := 0, 0; n < maxRows && size < maxBytes; n++ {
		if err := d.rows.Next(d.raw); err != nil {
			return page, err
		}
		for _, x := range d.raw {
			v := data.FromDriver(x)
			page = append(page, v)
			size += len(v.Text)
		}
	}
	return page, nil
}

// close drops the driver's error, which would only repeat that of the last row.
func (d *driverRows) close() { _ = d.rows.Close() }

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
