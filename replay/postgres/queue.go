package postgres

import (
	"cmp"

	"github.com/jackc/pgx/v5"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// statement waits in a transaction's queue.
type statement struct {
	sql       string
	args      []data.Value
	duplicate func() error          // describes a duplicate key, if the statement inserts a row
	read      func(data.Rows) error // is given its rows, if it is not nil
}

func (t *tx) Exec(sql string, args ...data.Value) error {
	return t.withConn(func(*pgx.Conn) error { return t.enqueue(statement{sql: sql, args: args}) })
}

func (t *tx) Query(sql string, args ...data.Value) data.Rows {
	return func(yield func([]data.Value, error) bool) {
		rows, err := t.fetch(statement{sql: sql, args: args})
		if err != nil {
			yield(nil, err)
			return
		}
		rows.yieldAndClose(yield)
	}
}

func (t *tx) Queue(queries []backend.Query, read func(int, data.Rows) error) error {
	statements := make([]statement, len(queries))
	for i, q := range queries {
		statements[i] = statement{sql: q.SQL, args: q.Args, read: func(rows data.Rows) error { return read(i, rows) }}
	}
	return t.withConn(func(*pgx.Conn) error { return t.enqueue(statements...) })
}

func (t *tx) Send() error {
	_, err := t.fetch()
	return err
}

// script runs statements at once, and unprepared. A batch prepares all of its
// statements first, so it cannot hold DDL that a later one depends on.
func (t *tx) script(sql string) error {
	return t.afterQueue(sql, func(conn *pgx.Conn) error {
		_, err := conn.PgConn().Exec(t.ctx, sql).ReadAll()
		return err
	})
}

// afterQueue sends the queue, and then has run send sql in its own way.
func (t *tx) afterQueue(sql string, run func(*pgx.Conn) error) error {
	return t.withConn(func(conn *pgx.Conn) error {
		if _, err := t.send(conn); err != nil {
			return err
		}
		if err := t.db.config.Announce(t.ctx, sql); err != nil {
			return err
		}
		return run(conn)
	})
}

// fetch sends the queue with these statements at its end, and returns the last one's rows.
func (t *tx) fetch(statements ...statement) (result, error) {
	var last result
	err := t.withConn(func(conn *pgx.Conn) (err error) {
		if err := t.enqueue(statements...); err != nil {
			return err
		}
		last, err = t.send(conn)
		return err
	})
	return last, err
}

func (t *tx) enqueue(statements ...statement) error {
	for _, s := range statements {
		if err := t.db.config.Announce(t.ctx, s.sql); err != nil {
			return err
		}
		t.queuedBytes += data.TextBytes(s.args)
	}
	t.queue = append(t.queue, statements...)
	return nil
}

// send runs the queue in one round trip, and returns the rows of its last statement.
func (t *tx) send(conn *pgx.Conn) (last result, err error) {
	queue := t.queue
	t.queue = nil
	t.queuedBytes = 0
	if len(queue) == 0 {
		return result{}, nil
	}
	var batch pgx.Batch
	for _, s := range queue {
		batch.Queue(s.sql, arguments(s.args)...)
	}
	results := conn.SendBatch(t.ctx, &batch)
	defer func() { err = cmp.Or(err, results.Close()) }()
	for _, s := range queue {
		rows, _ := results.Query()
		last, err = readResult(conn.TypeMap(), rows)
		if isDuplicateKey(err) && s.duplicate != nil {
			return result{}, s.duplicate()
		}
		if err == nil && s.read != nil {
			err = last.giveAndClose(s.read)
		}
		if err != nil {
			return result{}, err
		}
	}
	return last, nil
}
