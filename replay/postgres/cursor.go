package postgres

import (
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// Stream reads through a declared cursor, so that other statements, and COPY, can
// run between its fetches.
func (t *tx) Stream(sql string, args ...data.Value) data.Rows {
	return func(yield func([]data.Value, error) bool) {
		cursor, err := t.declareCursor(sql, args)
		if err != nil {
			yield(nil, err)
			return
		}
		defer t.Exec("CLOSE " + cursor) //nolint:errcheck // The transaction's end closes it too.
		for asked := firstFetchRows; ; {
			page, err := t.fetchFrom(cursor, asked)
			if err != nil {
				yield(nil, err)
				return
			}
			if !page.yieldAndClose(yield) || page.rows < asked {
				return
			}
			asked = nextFetchRows(asked, page.bytes)
		}
	}
}

const (
	firstFetchRows = 32
	maxFetchRows   = 4096
	maxFetchBytes  = 2 << 20
)

// nextFetchRows lets fetches grow while their rows are small.
func nextFetchRows(rows, bytes int) int {
	switch {
	case bytes < maxFetchBytes/2:
		return min(2*rows, maxFetchRows)
	case bytes > maxFetchBytes:
		return max(1, rows*(maxFetchBytes/2)/bytes)
	}
	return rows
}

func (t *tx) declareCursor(sql string, args []data.Value) (name string, err error) {
	err = t.withConn(func(*pgx.Conn) error {
		t.cursors++
		name = backend.OwnPrefix + strconv.Itoa(t.cursors)
		return t.enqueue(statement{sql: "DECLARE " + name + " NO SCROLL CURSOR FOR " + sql, args: args})
	})
	return name, err
}

// fetchFrom fetches unprepared, since the columns of a FETCH depend on its cursor.
func (t *tx) fetchFrom(cursor string, rows int) (page result, err error) {
	sql := fmt.Sprintf("FETCH %d FROM %s", rows, cursor)
	err = t.afterQueue(sql, func(conn *pgx.Conn) (err error) {
		reader := conn.PgConn().ExecParams(t.ctx, sql, nil, nil, nil, []int16{pgx.BinaryFormatCode})
		page, err = readResult(conn.TypeMap(), pgx.RowsFromResultReader(conn.TypeMap(), reader))
		return err
	})
	return page, err
}

// Sweep has no quicker way than Stream.
func (t *tx) Sweep(sql string, args ...data.Value) data.Rows { return t.Stream(sql, args...) }
