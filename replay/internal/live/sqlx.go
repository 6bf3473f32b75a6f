package live

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"regexp"

	"github.com/jmoiron/sqlx"

	"github.com/refold/refold/internal/backend"
)

// plainSQL runs a caller's statements in a transaction, each after a flush. It has
// no Commit, so the caller cannot end the transaction by mistake.
type plainSQL struct{ view *View }

var mayRollBack, mayCommit = regexp.MustCompile(`(?i)\brollback\b`), regexp.MustCompile(`(?i)\b(commit|end|prepare)\b`)

// Lend is for backend.Lender.
func (v *View) Lend(query string) (*sqlx.Conn, error) {
	if _, err := v.Flush(); err != nil {
		return nil, err
	}
	if v.writer != nil && mayCommit.MatchString(query) {
		// The Write would fail, but rows that were committed without their positions would be folded again.
		if err := v.writer.advance(); err != nil {
			return nil, v.public(err)
		}
	}
	if v.writer != nil && mayRollBack.MatchString(query) {
		v.writer.positionInDoubt = true
	}
	conn, err := v.Session.Tx.SQL()
	return conn, v.public(err)
}

// Ran is for backend.Lender.
func (v *View) Ran() {
	if v.writer != nil {
		v.writer.rereadPosition() // This keeps Head right. A failure surfaces at the next use.
	}
}

var errEndedByCaller = errors.New("the transaction is the Write's to end, so it will be rolled back; " +
	"return nil from the function to commit, or an error to roll back")

// RefuseToEnd is for backend.Lender.
func (v *View) RefuseToEnd() error {
	if v.ended {
		return backend.ErrEnded
	}
	v.writer.failure = cmp.Or(v.writer.failure, errEndedByCaller)
	return errEndedByCaller
}

// scoped returns a context that ends with the transaction.
func (p plainSQL) scoped(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	p.view.cancels = append(p.view.cancels, cancel)
	return ctx
}

func (p plainSQL) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	conn, err := p.view.Lend(query)
	if err != nil {
		return nil, err
	}
	result, err := conn.ExecContext(ctx, query, args...)
	if err == nil {
		p.view.Ran()
	}
	return result, err
}

func (p plainSQL) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	conn, err := p.view.Lend(query)
	if err != nil {
		return nil, err
	}
	rows, err := conn.QueryContext(ctx, query, args...)
	if err == nil {
		p.view.results = append(p.view.results, rows)
	}
	return rows, err
}

func (p plainSQL) QueryxContext(ctx context.Context, query string, args ...any) (*sqlx.Rows, error) {
	conn, err := p.view.Lend(query)
	if err != nil {
		return nil, err
	}
	rows, err := conn.QueryxContext(ctx, query, args...)
	if err == nil {
		p.view.results = append(p.view.results, rows)
	}
	return rows, err
}

func (p plainSQL) QueryRowxContext(ctx context.Context, query string, args ...any) *sqlx.Row {
	conn, err := p.view.Lend(query)
	if err != nil {
		// Only a database can make a Row that holds an error.
		failing := sqlx.NewDb(sql.OpenDB(refusal{err}), "")
		defer failing.Close()
		return failing.QueryRowxContext(ctx, query)
	}
	return conn.QueryRowxContext(p.scoped(ctx), query, args...)
}

func (p plainSQL) DriverName() string { return p.view.driverName }

func (p plainSQL) Rebind(query string) string {
	return sqlx.Rebind(sqlx.BindType(p.DriverName()), query)
}

func (p plainSQL) BindNamed(query string, arg any) (string, []any, error) {
	return sqlx.BindNamed(sqlx.BindType(p.DriverName()), query, arg)
}

// refusal is a database that cannot be connected to.
type refusal struct{ err error }

func (r refusal) Connect(context.Context) (driver.Conn, error) { return nil, r.err }
func (refusal) Driver() driver.Driver                          { return nil }
