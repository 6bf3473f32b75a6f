package postgres

import (
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// Stream reads through a declared cursor, so that other statements, and COPY, can
// run between its fetches. They grow while rows are small.
func (t *tx) Stream(sql string, args ...data.Value) data.Rows {
	const firstRows, maxRows, maxBytes = 32, 4096, 2 << 20
	return func(yield func([]data.Value, error) bool) {
		var cursor string
		err := t.with(func(*pgx.Conn) error {
			t.cursors++
			cursor = backend.OwnPrefix + strconv.Itoa(t.cursors)
			return t.enqueue(queued{sql: "DECLARE " + cursor + " NO SCROLL CURSOR FOR " + sql, args: args})
		})
		if err != nil {
			yield(nil, err)
			return
		}
		defer t.Exec("CLOSE " + cursor) //nolint:errcheck // The transaction's end closes it too.
		for n := firstRows; ; {
			values, width, err := t.advance(cursor, n)
			if !each(values, width, err, yield) || len(values) == 0 || len(values) < n*width {
				return
			}
			size := 0
			for _, v := range values {
				size += len(v.Text)
			}
			if size < maxBytes/2 {
				n = min(2*n, maxRows)
			} else if size > maxBytes {
				n = max(1, n/4)
			}
		}
	}
}

// advance fetches unprepared, since a FETCH's columns depend on its cursor.
func (t *tx) advance(cursor string, n int) (values []data.Value, width int, err error) {
	sql := fmt.Sprintf("FETCH %d FROM %s", n, cursor)
	err = t.direct(sql, func(conn *pgx.Conn) (err error) {
		const binary = 1
		result := conn.PgConn().ExecParams(t.ctx, sql, nil, nil, nil, []int16{binary})
		values, width, err = readRows(pgx.RowsFromResultReader(conn.TypeMap(), result), nil)
		return err
	})
	return values, width, err
}
