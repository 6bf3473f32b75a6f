package capability

import (
	"time"

	"github.com/refold/refold/internal/timetext"
)

// Log adopts the header table of an event log that another program writes, in
// SQLite. Refold reads it and never alters it. The zero Log adopts nothing: the
// history is refold's own.
type Log struct {
	// Table has a row for each record.
	Table string
	// Position is its unique integer column that rises in commit order. Empty
	// means the rowid.
	Position string
	// Kind is the column that names each record's kind.
	Kind string
	// Time is the column of each record's time, if there is one, in TimeFormat.
	Time       string
	TimeFormat TimeFormat
	// IgnoreUndeclared passes over records of kinds that the schema does not list.
	// Otherwise such a record stops a replay.
	IgnoreUndeclared bool
}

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
