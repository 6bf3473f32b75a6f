package live

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"io"
	"reflect"

	"github.com/jmoiron/sqlx"
)

// This file gives a write transaction the type *sql.Tx, which many libraries ask for. Only a driver
// can make one, so here is a driver that passes each statement on.

// SQLTx returns a write transaction as a *sql.Tx.
func (v *View) SQLTx() *sql.Tx {
	if v.sqlTx != nil {
		return v.sqlTx
	}
	db := sql.OpenDB(passingConn{v})
	v.sqlTx, _ = db.BeginTx(context.Background(), nil) // This driver's Begin cannot fail.
	v.results = append(v.results, closer(v.sqlTx.Rollback), db)
	if v.ended {
		v.End()
	}
	return v.sqlTx
}

type closer func() error

func (c closer) Close() error { return c() }

// passingConn is the connector, the connection and the transaction.
type passingConn struct{ view *View }

func (c passingConn) Connect(context.Context) (driver.Conn, error) { return c, nil }
func (passingConn) Driver() driver.Driver                          { return nil }
func (passingConn) Close() error                                   { return nil }
func (c passingConn) Begin() (driver.Tx, error)                    { return c, nil }
func (c passingConn) Commit() error                                { return c.view.RefuseToEnd() }
func (c passingConn) Rollback() error                              { return c.view.RefuseToEnd() }

// CheckNamedValue leaves each argument for the real driver to convert.
func (passingConn) CheckNamedValue(*driver.NamedValue) error { return nil }

// Prepare only keeps the text, since the real driver has a cache of prepared statements.
func (c passingConn) Prepare(query string) (driver.Stmt, error) {
	return passingStmt{to: c.view.SQL(), query: query}, nil
}

type passingStmt struct {
	driver.Stmt // for its methods without a context, which database/sql does not call
	to          sqlx.ExtContext
	query       string
}

func (passingStmt) Close() error  { return nil }
func (passingStmt) NumInput() int { return -1 }

func (s passingStmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.to.ExecContext(ctx, s.query, plainArguments(args)...)
}

func (s passingStmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	rows, err := s.to.QueryxContext(ctx, s.query, plainArguments(args)...)
	if err != nil {
		return nil, err
	}
	passing := passingRows{rows: rows}
	passing.types, err = rows.ColumnTypes()
	for _, column := range passing.types {
		passing.columns = append(passing.columns, column.Name())
	}
	return passing, err
}

func plainArguments(args []driver.NamedValue) []any {
	plain := make([]any, len(args))
	for i, arg := range args {
		plain[i] = arg.Value
		if arg.Name != "" {
			plain[i] = sql.Named(arg.Name, arg.Value)
		}
	}
	return plain
}

type passingRows struct {
	rows    *sqlx.Rows
	columns []string
	types   []*sql.ColumnType
}

func (r passingRows) Columns() []string { return r.columns }
func (r passingRows) Close() error      { return r.rows.Close() }

func (r passingRows) ColumnTypeDatabaseTypeName(i int) string { return r.types[i].DatabaseTypeName() }
func (r passingRows) ColumnTypeScanType(i int) reflect.Type   { return r.types[i].ScanType() }

func (r passingRows) Next(into []driver.Value) error {
	if !r.rows.Next() {
		return cmp.Or(r.rows.Err(), io.EOF)
	}
	values, err := r.rows.SliceScan()
	for i, value := range values {
		into[i] = value
	}
	return err
}
