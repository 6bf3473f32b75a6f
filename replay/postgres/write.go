package postgres

import (
	"bytes"
	"encoding/binary"
	"errors"
	"regexp"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

const (
	// From this many rows, COPY is worth a round trip of its own.
	copyRows = 64
	maxQueue = 2048
)

// Write loads many new rows with COPY, and queues a statement for each other row.
func (t *tx) Write(c data.Change) error {
	if c.Op == data.Insert && c.Rows.Len() >= copyRows {
		return t.copy(c)
	}
	var sql string
	return t.with(func(conn *pgx.Conn) error {
		for i := range c.Rows.Len() {
			values := data.UnpackAll(c.Rows.Row(i))
			if i == 0 {
				sql = backend.WriteStatement(c.Table, c.Op, "("+new(backend.Args).Add(values...)+")")
			}
			q := queued{sql: sql, args: values}
			if c.Op == data.Insert {
				q.blame = func() error { return c.Duplicate(i) }
			}
			err := t.enqueue(q)
			if err == nil && len(t.queue) >= maxQueue {
				_, _, err = t.send(conn)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// copyLine finds the row's number in an error's context, in any language.
var copyLine = regexp.MustCompile(`(\d+)\D*$`)

func (t *tx) copy(c data.Change) error {
	sql := "COPY " + backend.Quote(c.Table.Name) + " (" + backend.List("", c.Table.Names()) + ") FROM STDIN (FORMAT binary)"
	stream := encode(c)
	return t.direct(sql, func(conn *pgx.Conn) error {
		_, err := conn.PgConn().CopyFrom(t.ctx, bytes.NewReader(stream), sql)
		if e, ok := errors.AsType[*pgconn.PgError](err); ok && takenKey(err) {
			if found := copyLine.FindStringSubmatch(e.Where); found != nil {
				if line, _ := strconv.Atoi(found[1]); line >= 1 && line <= c.Rows.Len() {
					return c.Duplicate(line - 1)
				}
			}
		}
		return err
	})
}

// takenKey reports a violation of a table's key, not of an application's own index.
func takenKey(err error) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && e.Code == "23505" && strings.HasPrefix(e.ConstraintName, backend.OwnPrefix)
}

// encode renders rows in COPY's binary format.
func encode(c data.Change) []byte {
	out := append(make([]byte, 0, c.Rows.Size()), "PGCOPY\n\xff\r\n\x00"+"\x00\x00\x00\x00\x00\x00\x00\x00"...)
	for i := range c.Rows.Len() {
		out = binary.BigEndian.AppendUint16(out, uint16(len(c.Table.Columns)))
		row := c.Rows.Row(i)
		for j := range c.Table.Columns {
			var v data.Value
			switch v, row = data.Unpack(row); {
			case v.Class == data.ClassNull:
				out = append(out, 0xff, 0xff, 0xff, 0xff)
			case c.Table.Columns[j].Type == data.TypeBool:
				out = append(out, 0, 0, 0, 1, byte(v.Int))
			case v.Class == data.ClassInt || v.Class == data.ClassReal:
				out = binary.BigEndian.AppendUint64(append(out, 0, 0, 0, 8), uint64(v.Int))
			default:
				out = append(binary.BigEndian.AppendUint32(out, uint32(len(v.Text))), v.Text...)
			}
		}
	}
	return append(out, 0xff, 0xff)
}
