package postgres

import (
	"bytes"
	"encoding/binary"
	"errors"
	"regexp"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

const (
	// From this many rows, COPY is worth a round trip of its own.
	copyRows = 64
	// The queue is sent once it has this many statements, or this many bytes.
	maxQueue      = 2048
	maxQueueBytes = 2 << 20
)

// Write loads many new rows with COPY, and queues a statement for each other row.
func (t *tx) Write(c data.Change) error {
	c.Rows.Sort()
	if c.Op == data.Insert && c.Rows.Len() >= copyRows {
		return t.copy(c)
	}
	return t.withConn(func(conn *pgx.Conn) error {
		var sql string
		for i := range c.Rows.Len() {
			values := data.UnpackAll(c.Rows.Row(i))
			for j, v := range values {
				values[j] = c.Table.Columns[j].Parameter(v)
			}
			if i == 0 {
				sql = backend.WriteStatement(c.Table, c.Op, "("+new(backend.Args).Add(values...)+")")
			}
			s := statement{sql: sql, args: values}
			if c.Op == data.Insert {
				s.duplicate = func() error { return c.Duplicate(i) }
			}
			if err := t.enqueue(s); err != nil {
				return err
			}
			if len(t.queue) < maxQueue && t.queuedBytes < maxQueueBytes {
				continue
			}
			if _, err := t.send(conn); err != nil {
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
	stream, err := encode(c)
	if err != nil {
		return err
	}
	return t.afterQueue(sql, func(conn *pgx.Conn) error {
		_, err := conn.PgConn().CopyFrom(t.ctx, bytes.NewReader(stream), sql)
		if !isDuplicateKey(err) {
			return err
		}
		if line := failedLine(err); line >= 1 && line <= c.Rows.Len() {
			return c.Duplicate(line - 1)
		}
		return err
	})
}

// failedLine returns the number of the row at which a COPY failed, or 0.
func failedLine(err error) int {
	e, _ := errors.AsType[*pgconn.PgError](err)
	found := copyLine.FindStringSubmatch(e.Where)
	if found == nil {
		return 0
	}
	line, _ := strconv.Atoi(found[1])
	return line
}

// encode renders rows in COPY's binary format.
func encode(c data.Change) (out []byte, err error) {
	out = append(make([]byte, 0, c.Rows.Size()), "PGCOPY\n\xff\r\n\x00"+"\x00\x00\x00\x00\x00\x00\x00\x00"...)
	for i := range c.Rows.Len() {
		out = binary.BigEndian.AppendUint16(out, uint16(len(c.Table.Columns)))
		row := c.Rows.Row(i)
		for j := range c.Table.Columns {
			var v data.Value
			v, row = data.Unpack(row)
			out = append(out, 0xff, 0xff, 0xff, 0xff) // This is the length of NULL, and room for any other.
			if v.Class == data.ClassNull {
				continue
			}
			start := len(out)
			out, err = appendBinary(out, c.Table.Columns[j].Type, v)
			if err != nil {
				return nil, err
			}
			binary.BigEndian.PutUint32(out[start-4:], uint32(len(out)-start))
		}
	}
	return append(out, 0xff, 0xff), nil
}
