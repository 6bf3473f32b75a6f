package postgres

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"io"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"
)

func newPool(from driver.Connector, idle int) *sqlx.DB {
	pool := sql.OpenDB(from)
	pool.SetMaxIdleConns(idle)
	return sqlx.NewDb(pool, "pgx")
}

type connector struct{ driver.Connector }

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return &connection{Conn: conn.(*stdlib.Conn)}, nil //nolint:forcetypeassert // The connector makes it so.
}

// connection lets a caller keep the rows of a query open while other statements run, as on
// SQLite. The protocol has room for only one result at a time, so the rest of an open one
// is read into memory when the connection is needed.
type connection struct {
	*stdlib.Conn
	open *callerRows
	// giveBack ends the loan of a connection from a database/sql pool, and is otherwise nil.
	giveBack func()
}

func (c *connection) Close() error {
	if c.giveBack == nil {
		return c.Conn.Close()
	}
	c.giveBack()
	return nil
}

// free returns the driver's connection, ready for another statement.
func (c *connection) free() *pgx.Conn {
	if c.open != nil {
		c.open.readRest()
	}
	return c.Conn.Conn()
}

func (c *connection) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	c.free()
	return c.Conn.ExecContext(ctx, query, args)
}

func (c *connection) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	c.free()
	rows, err := c.Conn.QueryContext(ctx, query, args)
	if err != nil {
		return nil, err
	}
	c.open = &callerRows{Rows: rows.(*stdlib.Rows), conn: c} //nolint:forcetypeassert // The driver makes it so.
	return c.open, nil
}

// callerRows is the result of a caller's query.
type callerRows struct {
	*stdlib.Rows
	conn *connection

	// Once the rest has been read, these hold it and what ended it.
	rest [][]driver.Value
	end  error
}

func (r *callerRows) readRest() {
	width := len(r.Columns())
	for r.end == nil {
		row := make([]driver.Value, width)
		r.end = r.Rows.Next(row)
		for i, value := range row {
			if bytes, ok := value.([]byte); ok {
				row[i] = slices.Clone(bytes) // The driver will use that memory again.
			}
		}
		if r.end == nil {
			r.rest = append(r.rest, row)
		}
	}
	_ = r.Close()
}

func (r *callerRows) Next(into []driver.Value) error {
	if r.end == nil {
		return r.Rows.Next(into)
	}
	if len(r.rest) == 0 {
		return r.end
	}
	copy(into, r.rest[0])
	r.rest = r.rest[1:]
	return nil
}

func (r *callerRows) Close() error {
	if r.conn.open != r {
		return nil
	}
	r.conn.open = nil
	if r.end == nil {
		r.end = io.EOF
	}
	return r.Rows.Close()
}
