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

// This file loads many new rows with COPY.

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
