package backend

import (
	"crypto/sha256"
	"fmt"
	"iter"

	"github.com/refold/refold/internal/data"
)

// Patcher corrects live tables where they are.
type Patcher interface {
	// Patch runs write, which changes the rows of a live table. Meanwhile neither history's
	// guards nor the application's triggers fire, and its foreign keys neither cascade nor object.
	// deletes says whether write removes any row.
	Patch(table string, deletes bool, write func() error) error
	// Track records each change to a live table from now on, whoever makes it. Dropping the
	// log ends that.
	Track(log ChangeLog) error
}

// ChangeLog is a scratch table that triggers fill with the changes to a live table. Its
// columns are LogID, LogEvent and then the live table's.
type ChangeLog struct {
	Name  string
	Table *data.Shape
}

// NewChangeLog returns a table's log. Its name is always the same, so that a trigger which
// could not be dropped is used again.
func NewChangeLog(table *data.Shape) ChangeLog {
	sum := sha256.Sum256([]byte(table.Name))
	return ChangeLog{Name: fmt.Sprintf("%slog_%x", OwnPrefix, sum[:8]), Table: table}
}

// The columns that a ChangeLog adds.
const (
	LogID    = "refold_id"
	LogEvent = "refold_event"
)

// Event says what an entry of a ChangeLog means. An update is two entries.
type Event int

// The events of a ChangeLog.
const (
	RowRemoved   Event = iota // the row was there, and is gone
	RowWritten                // the row is there now
	TableEmptied              // every row is gone, and the entry has none
	RowSeen                   // the row was there, and may be replaced with no entry for its removal
)

// LoggedRow is an entry of a ChangeLog.
type LoggedRow struct {
	ID    int64
	Event Event
	Row   string // packed
}

// CountThrough counts the entries up to an id.
func (l ChangeLog) CountThrough(q Querier, id int64) (int64, error) {
	return Integer(q.Query("SELECT count(*) FROM "+Quote(l.Name)+" WHERE "+LogID+" <= $1", data.Int(id)))
}

// Read returns the entries after an id, in order.
func (l ChangeLog) Read(q Querier, after int64) iter.Seq2[LoggedRow, error] {
	sql := "SELECT " + LogID + ", " + LogEvent + ", " + List("", l.Table.Names()) + " FROM " + Quote(l.Name) +
		" WHERE " + LogID + " > $1 ORDER BY " + LogID
	return func(yield func(LoggedRow, error) bool) {
		for row, err := range q.Stream(sql, data.Int(after)) {
			if err != nil {
				yield(LoggedRow{}, err)
				return
			}
			if !yield(LoggedRow{ID: row[0].Int, Event: Event(row[1].Int), Row: string(data.PackAll(nil, row[2:]))}, nil) {
				return
			}
		}
	}
}

// Insert renders the statement by which a trigger logs its OLD or its NEW row.
func (l ChangeLog) Insert(event Event) string {
	row := "NEW."
	if event == RowRemoved {
		row = "OLD."
	}
	names := l.Table.Names()
	return fmt.Sprintf("INSERT INTO %s (%s, %s) VALUES (%d, %s);", Quote(l.Name), LogEvent, List("", names), event, List(row, names))
}
