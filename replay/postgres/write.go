package postgres

import (
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

const (
	// From this many rows, one statement that takes arrays is quicker than one for each row.
	arrayRows = 4
	// From this many rows, COPY is worth round trips of its own.
	copyRows = 256
	// The queue is sent once it has this many statements, or this many bytes.
	maxQueue      = 2048
	maxQueueBytes = 2 << 20
)

// Write loads many new rows with COPY, and queues statements for any others.
func (t *tx) Write(c data.Change) error {
	c.Rows.Sort()
	if c.Op == data.Insert && c.Rows.Len() >= copyRows {
		return t.copy(c)
	}
	return t.withConn(func(conn *pgx.Conn) error {
		// The error of a statement with arrays does not say which row was a duplicate.
		if (c.Op == data.Upsert || c.Fresh) && c.Rows.Len() >= arrayRows {
			return t.enqueueWrite(conn, writeAll(c))
		}
		sql, places := writeOne(c)
		for i := range c.Rows.Len() {
			s := statement{sql: sql, args: parameters(c.Table, c.Rows.Row(i), places)}
			if c.Op == data.Insert {
				s.duplicate = func() error { return c.Duplicate(i) }
			}
			if err := t.enqueueWrite(conn, s); err != nil {
				return err
			}
		}
		return nil
	})
}

// enqueueWrite sends the queue if a statement fills it.
func (t *tx) enqueueWrite(conn *pgx.Conn, s statement) error {
	if err := t.enqueue(s); err != nil {
		return err
	}
	if len(t.queue) < maxQueue && t.queuedBytes < maxQueueBytes {
		return nil
	}
	_, err := t.send(conn)
	return err
}

// writeAll returns one statement for all the rows of a change.
func writeAll(c data.Change) statement {
	rows := make([]string, c.Rows.Len())
	for i := range rows {
		rows[i] = c.Rows.Row(i)
	}
	var args backend.Args
	sql := backend.InsertStatement(c, "SELECT * FROM "+unnest(c.Table.Columns, rows, &args))
	return statement{sql: sql, args: args}
}

// writeOne renders the statement for one row of a change. Its parameters are the row's values at the
// places that it returns, so that a column which has not changed is not even sent.
func writeOne(c data.Change) (sql string, places []int) {
	var args backend.Args
	var marks, assignments []string
	for place, column := range c.Table.Columns {
		isKey := place < c.Table.Keys
		if !isKey && (c.Op == data.Delete || c.Only != "" && !c.Only.Has(place)) {
			continue
		}
		places = append(places, place)
		marks = append(marks, args.Add(data.Value{}))
		assignments = append(assignments, backend.Quote(column.Name)+" = "+marks[len(marks)-1])
	}
	if c.Only == "" {
		return backend.WriteStatement(c, "("+strings.Join(marks, ", ")+")"), places
	}
	keys, changed := assignments[:c.Table.Keys], assignments[c.Table.Keys:]
	return "UPDATE " + backend.Quote(c.Table.Name) + " SET " + strings.Join(changed, ", ") + backend.Where(keys), places
}

// parameters returns the values of a packed row at some places.
func parameters(table *data.Shape, row string, places []int) []data.Value {
	values := data.UnpackAll(row)
	for i, place := range places {
		values[i] = table.Columns[place].Parameter(values[place])
	}
	return values[:len(places)]
}
