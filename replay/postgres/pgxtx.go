package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/replay"
)

// Tx returns a write transaction as a pgx.Tx, for sqlc's queries, River's InsertTx and the like. Each
// statement sees the rows of every record appended so far. As ever with pgx, close a result before
// the next statement or append.
//
// Its Begin makes a savepoint. The transaction itself is still the Write's to end, so a call of its
// Commit or Rollback fails the Write. It has no LargeObjects.
func Tx(of *replay.Tx) (pgx.Tx, error) {
	lender := link.Open(of).(backend.Lender) //nolint:forcetypeassert // Package replay makes it so.
	conn, err := lender.Lend("")
	if err != nil {
		return nil, err
	}
	lent := &lentTx{lender: lender, savepoints: new(int)}
	err = conn.Raw(func(raw any) error {
		ours, isOurs := raw.(*connection)
		if !isOurs {
			return errors.New("the store is not on PostgreSQL; use Tx.SQLTx")
		}
		lent.conn = ours.free() // It stays the transaction's until that ends, after which Lend refuses.
		return nil
	})
	if err != nil {
		return nil, err
	}
	return lent, nil
}

// lentTx is a write transaction, or a savepoint in one.
type lentTx struct {
	pgx.Tx     // for any method that a later pgx adds, so that a program can still upgrade that
	lender     backend.Lender
	conn       *pgx.Conn
	savepoints *int   // how many have been made
	savepoint  string // or "" for the transaction itself
	closed     bool
}

// ready readies the connection for a statement.
func (t *lentTx) ready(sql string) error {
	if t.closed {
		return pgx.ErrTxClosed
	}
	_, err := t.lender.Lend(sql)
	return err
}

func (t *lentTx) Begin(ctx context.Context) (pgx.Tx, error) {
	*t.savepoints++
	inner := *t
	inner.savepoint = fmt.Sprint(backend.OwnPrefix, "caller_", *t.savepoints)
	if _, err := t.Exec(ctx, "SAVEPOINT "+inner.savepoint); err != nil {
		return nil, err
	}
	return &inner, nil
}

func (t *lentTx) Commit(ctx context.Context) error { return t.end(ctx, "RELEASE SAVEPOINT ") }

func (t *lentTx) Rollback(ctx context.Context) error {
	_ = t.ready("") // If the server refuses rows that are about to be undone, that is no reason to keep them.
	return t.end(ctx, "ROLLBACK TO SAVEPOINT ")
}

func (t *lentTx) end(ctx context.Context, command string) error {
	if t.savepoint == "" {
		return t.lender.RefuseToEnd()
	}
	_, err := t.Exec(ctx, command+t.savepoint)
	t.closed = true
	return err
}

func (t *lentTx) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	if err := t.ready(sql); err != nil {
		return pgconn.CommandTag{}, err
	}
	tag, err := t.conn.Exec(ctx, sql, args...)
	if err == nil {
		t.lender.Ran()
	}
	return tag, err
}

func (t *lentTx) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	if err := t.ready(sql); err != nil {
		return refusedRows{err: err}, err
	}
	return t.conn.Query(ctx, sql, args...)
}

func (t *lentTx) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	if err := t.ready(sql); err != nil {
		return refusedRows{err: err}
	}
	return t.conn.QueryRow(ctx, sql, args...)
}

func (t *lentTx) SendBatch(ctx context.Context, batch *pgx.Batch) pgx.BatchResults {
	var script strings.Builder
	for _, queued := range batch.QueuedQueries {
		script.WriteString(queued.SQL + ";")
	}
	if err := t.ready(script.String()); err != nil {
		return refusedBatch{err: err}
	}
	return t.conn.SendBatch(ctx, batch)
}

func (t *lentTx) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (int64, error) {
	if err := t.ready(""); err != nil {
		return 0, err
	}
	return t.conn.CopyFrom(ctx, table, columns, rows)
}

func (t *lentTx) Prepare(ctx context.Context, name, sql string) (*pgconn.StatementDescription, error) {
	if err := t.ready(sql); err != nil {
		return nil, err
	}
	return t.conn.Prepare(ctx, name, sql)
}

// Conn readies the connection as far as it can. It returns nil once the Write has ended, since another may have it by then.
func (t *lentTx) Conn() *pgx.Conn {
	if _, err := t.lender.Lend(""); errors.Is(err, backend.ErrEnded) {
		return nil
	}
	return t.conn
}

// LargeObjects cannot be given, since only pgx can make one.
func (t *lentTx) LargeObjects() pgx.LargeObjects {
	panic("postgres.Tx has no LargeObjects; call the server's lo_ functions in SQL")
}

// refusedRows is the result of a query that was not sent. pgx lets a caller look for the error only here.
type refusedRows struct {
	pgx.Rows // for the methods that need a row, of which there is none
	err      error
}

func (refusedRows) Close()                                       {}
func (refusedRows) Next() bool                                   { return false }
func (refusedRows) CommandTag() pgconn.CommandTag                { return pgconn.CommandTag{} }
func (refusedRows) FieldDescriptions() []pgconn.FieldDescription { return nil }
func (r refusedRows) Err() error                                 { return r.err }
func (r refusedRows) Scan(...any) error                          { return r.err }

// refusedBatch is the results of a batch that was not sent.
type refusedBatch struct {
	pgx.BatchResults // for any method that a later pgx adds
	err              error
}

func (refusedBatch) Tx() pgx.Tx                         { return nil }
func (b refusedBatch) Exec() (pgconn.CommandTag, error) { return pgconn.CommandTag{}, b.err }
func (b refusedBatch) Query() (pgx.Rows, error)         { return refusedRows{err: b.err}, b.err }
func (b refusedBatch) QueryRow() pgx.Row                { return refusedRows{err: b.err} }
func (b refusedBatch) Close() error                     { return b.err }
