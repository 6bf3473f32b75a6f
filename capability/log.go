package capability

import (
	"time"

	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/internal/timetext"
)

// Log adopts an event log that another program writes, in SQLite or PostgreSQL. Refold
// only reads the log's tables. It adds its own to their database, unless replay.Options.LogTarget keeps them
// apart. The zero Log adopts nothing: the history is refold's own.
//
// Declare each capability with [Side], [Columns] or [Payload], which may be mixed. Opening the store checks them
// against the real tables. Outside a payload, a time.Time field means microseconds since 1970, or one of
// PostgreSQL's timestamps. The records of a plain SQLite table in the store's own file are not counted, so one
// that is deleted shows only in a comparison.
type Log struct {
	// Table has a row for each record. It may be a view.
	Table string
	// Position is its unique integer column that rises as records are added. Empty
	// means SQLite's rowid.
	Position string
	// Kind is the column that names each record's kind.
	Kind string
	// Time is the column of each record's time, if there is one, in TimeFormat. Give
	// TimeText for one of PostgreSQL's timestamps.
	Time       string
	TimeFormat TimeFormat
	// IgnoreUndeclared passes over records of kinds that the schema does not list.
	// Otherwise such a record stops a replay.
	IgnoreUndeclared bool

	// Where, if set, is an SQL condition that says which rows are records.
	Where string
	// Source takes the place of Table. It is a FROM clause, such as a join, or a table in another
	// schema. Position, Kind and Time are then SQL expressions, in the database's own dialect.
	Source string
	// Select is the select list that gives a Source's columns to [Columns] and [Payload], as in
	// "data, lower(stream) AS cart". Empty is "*".
	Select string

	// Sequence names the sequence behind Position on PostgreSQL, where its column's default
	// does not. Refold waits for the transactions that have drawn from it, so that it passes
	// no record that commits late. Set Ordered instead if positions always commit in order.
	Sequence string
	Ordered  bool

	placeBox //nolint:unused // It is reached through its promoted methods.
}

// placeBox holds where in a schema file the log was declared.
type placeBox = link.Box[string] //nolint:unused // Log embeds it.

// TimeFormat says how an adopted log stores its times.
type TimeFormat int

// The time formats.
const (
	// UnixSeconds is seconds since 1970, as an integer or a float.
	UnixSeconds TimeFormat = iota + 1
	// UnixMillis is milliseconds since 1970.
	UnixMillis
	// UnixMicros is microseconds since 1970.
	UnixMicros
	// UnixNanos is nanoseconds since 1970.
	UnixNanos
	// TimeText is RFC 3339, or another form that [ParseTime] reads. With no zone it is
	// UTC, as SQLite's CURRENT_TIMESTAMP is.
	TimeText
)

// ParseTime reads a time that a person gave, as refold's flags and imports do. It takes
// RFC 3339 and the forms that common languages and databases write, or seconds since 1970.
// It refuses a time with no zone, and a number that could be a date. The result is UTC,
// to the microsecond.
func ParseTime(text string) (time.Time, error) { return timetext.Given(text) }
