package history

import (
	"fmt"
	"math"
	"time"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/timetext"
)

// TimeFormat says how a header stores times. Its values are those of
// capability.TimeFormat, and are part of a stamp.
type TimeFormat int

// The time formats.
const (
	UnixSeconds TimeFormat = iota + 1
	UnixMillis
	UnixMicros
	UnixNanos
	TimeText
)

var timeFormats = [...]struct {
	name   string
	micros float64 // in one of its units
}{
	UnixSeconds: {"seconds since 1970", 1e6},
	UnixMillis:  {"milliseconds since 1970", 1e3},
	UnixMicros:  {"microseconds since 1970", 1},
	UnixNanos:   {"nanoseconds since 1970", 1e-3},
	TimeText:    {name: "RFC 3339 text"},
}

func (f TimeFormat) valid() bool { return f >= UnixSeconds && f <= TimeText }

// parse returns a stored time in UTC, to the microsecond.
func (f TimeFormat) parse(v data.Value) (time.Time, error) {
	t, ok := f.read(v)
	if !ok {
		return time.Time{}, fmt.Errorf("found %s where a time in %s belongs", v.Describe(), timeFormats[f].name)
	}
	return t, nil
}

func (f TimeFormat) read(v data.Value) (time.Time, bool) {
	const year10000 = 253402300800e6
	micros := timeFormats[f].micros
	switch {
	case f == TimeText:
		return parseText(v)
	case v.Class == data.ClassInt && f == UnixNanos:
		return time.Unix(0, v.Int).UTC().Truncate(time.Microsecond), true
	case v.Class == data.ClassInt && math.Abs(float64(v.Int)*micros) <= year10000:
		return time.UnixMicro(v.Int * int64(micros)).UTC(), true
	case v.Class == data.ClassReal && math.Abs(v.Float()*micros) <= year10000:
		return time.UnixMicro(int64(math.Round(v.Float() * micros))).UTC(), true
	}
	return time.Time{}, false
}

func parseText(v data.Value) (time.Time, bool) {
	t, ok := timetext.Stored(v.Text)
	return t.UTC().Truncate(time.Microsecond), ok && v.Class == data.ClassText
}
