package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

func (t *tx) Hurry() { t.hurried = true }

func (t *tx) Commit() error {
	defer t.Rollback()
	var last []statement
	if t.holdsWriteLock() {
		last = append(last, statement{sql: "NOTIFY " + channel})
	}
	if t.lent { // The commit runs any deferred triggers of the caller's statements.
		last = append(last, statement{sql: t.settings().restore})
	}
	if t.hurried && len(last) > 0 {
		return t.commitAfter(last)
	}
	if _, err := t.fetch(last...); err != nil {
		return err
	}
	return t.commitAlone()
}

// commitAlone sends COMMIT by itself, so that only a loss of that one statement leaves the outcome unknown.
func (t *tx) commitAlone() error {
	if err := cmp.Or(t.ctx.Err(), t.db.config.Announce(t.ctx, "COMMIT")); err != nil {
		return err
	}
	t.ctx = context.WithoutCancel(t.ctx)
	var cause error
	err := t.withConn(func(conn *pgx.Conn) error {
		tag, err := conn.Exec(t.ctx, "COMMIT")
		cause = err
		if err == nil && tag.String() != "COMMIT" {
			return errors.New("an earlier error aborted the transaction, so it was rolled back")
		}
		return err
	})
	return unknownIfLost(err, cause)
}

// commitAfter sends the queue, some last statements and COMMIT in one round trip. If one of them fails, the server skips the rest.
func (t *tx) commitAfter(last []statement) error {
	written := false
	last[len(last)-1].read = func(data.Rows) error {
		written = true
		return nil
	}
	err := t.withConn(func(*pgx.Conn) error { return t.enqueue(append(last, statement{sql: "COMMIT"})...) })
	if err := cmp.Or(err, t.ctx.Err()); err != nil {
		return err
	}
	waiting := t.ctx
	t.ctx = context.WithoutCancel(t.ctx)
	var cause error
	err = t.withConn(func(conn *pgx.Conn) error {
		defer cancelOnServer(waiting, conn)()
		_, cause = t.send(conn)
		return cause
	})
	if code(cause) == queryCancelled && waiting.Err() != nil {
		return waiting.Err()
	}
	isServersAnswer := code(cause) != "" || errors.Is(cause, data.ErrDuplicateKey)
	if isServersAnswer && !written { // It has said where it stopped.
		return err
	}
	return unknownIfLost(err, cause)
}

// cancelOnServer asks the server to cancel a connection's statement if ctx ends before stop is called. Unlike
// closing the connection, that leaves the server to say whether it has committed.
func cancelOnServer(ctx context.Context, conn *pgx.Conn) (stop func()) {
	server, asked := conn.PgConn(), make(chan struct{})
	callOff := context.AfterFunc(ctx, func() {
		defer close(asked)
		asking, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = server.CancelRequest(asking) // If that fails, the statement takes its course.
	})
	return func() {
		if !callOff() {
			<-asked // The request must not meet a later statement.
		}
	}
}

// unknownIfLost takes the error of a commit, and the driver's error if it was sent.
func unknownIfLost(err, cause error) error {
	if cause != nil && errors.Is(err, backend.ErrUnavailable) {
		return fmt.Errorf("%w: the connection was lost (%w); retry only with the same key or operation id", backend.ErrUnknownOutcome, cause)
	}
	return err
}
