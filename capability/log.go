package capability

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/link"
)

type compilerBox = link.Box[compiler]

// Log adopts the header table of an event log that another program writes, in
// SQLite. Refold reads it and never alters it. The zero Log adopts nothing: the
// history is refold's own.
type Log struct {
	compilerBox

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
	// TimeText is RFC 3339, with a T or a space. With no zone it is UTC, as
	// SQLite's CURRENT_TIMESTAMP is.
	TimeText
)

func (l Log) check() error {
	switch {
	case l.Table == "" || l.Kind == "":
		return errors.New("an adopted Log needs its Table and its Kind column")
	case l.Time != "" && (l.TimeFormat < UnixSeconds || l.TimeFormat > TimeText):
		return fmt.Errorf("set Log.TimeFormat, to say how column %s stores times", l.Time)
	}
	return nil
}

func (f TimeFormat) parse(v data.Value) (time.Time, error) {
	micros := [...]float64{UnixSeconds: 1e6, UnixMillis: 1e3, UnixMicros: 1, UnixNanos: 1e-3, TimeText: 0}[f]
	const most = 253402300800e6 // the year 10000
	switch {
	case f == TimeText && v.Class == data.ClassText:
		text := append(make([]byte, 0, 40), v.Text...)
		if len(text) >= len(time.DateTime) && text[10] == ' ' {
			text[10] = 'T'
		}
		if len(text) >= len(time.DateTime) && !bytes.ContainsAny(text[len(time.DateTime):], "Z+-") {
			text = append(text, 'Z')
		}
		if t := new(time.Time); t.UnmarshalText(text) == nil {
			return t.UTC().Truncate(time.Microsecond), nil
		}
	case f == TimeText:
	case v.Class == data.ClassInt && f == UnixNanos:
		return time.Unix(0, v.Int).UTC().Truncate(time.Microsecond), nil
	case v.Class == data.ClassInt && math.Abs(float64(v.Int)*micros) <= most:
		return time.UnixMicro(v.Int * int64(micros)).UTC(), nil
	case v.Class == data.ClassReal && math.Abs(v.Float()*micros) <= most:
		return time.UnixMicro(int64(math.Round(v.Float() * micros))).UTC(), nil
	}
	want := [...]string{"", "seconds since 1970", "milliseconds since 1970", "microseconds since 1970", "nanoseconds since 1970", "RFC 3339 text"}[f]
	return time.Time{}, fmt.Errorf("found %s where a time in %s belongs", v.Describe(), want)
}

// Check compares an adopted log's declaration with its real tables.
func (h *history) Check(tables map[string]*backend.Table) error {
	header := source{table: h.log.Table, position: h.log.Position, columns: []data.Column{{Name: h.log.Kind}}}
	if h.log.Time != "" {
		header.columns = append(header.columns, data.Column{Name: h.log.Time})
	}
	var problems []string
	for _, s := range append([]source{header}, h.sources...) {
		for _, problem := range s.check(tables[s.table]) {
			if !slices.Contains(problems, problem) {
				problems = append(problems, problem)
			}
		}
	}
	if len(problems) > 0 {
		return errors.New(strings.Join(problems, "; "))
	}
	return nil
}

func (s source) check(table *backend.Table) (problems []string) {
	if table == nil || !table.IsTable {
		return []string{"there is no table " + s.table}
	}
	columns := s.columns
	if s.position == "rowid" && !table.HasRowID {
		problems = append(problems, "table "+s.table+" has no rowid; name its position column")
	} else if s.position != "" && s.position != "rowid" {
		columns = append([]data.Column{{Name: s.position, Type: data.TypeInt}}, columns...)
	}
	for _, want := range columns {
		switch c, found := table.Column(want.Name); {
		case !found:
			problems = append(problems, fmt.Sprintf("table %s has no column %s (it has %s)", s.table, want.Name, strings.Join(table.Names(), ", ")))
		case want.Type != "" && !c.Holds(want.Type):
			problems = append(problems, fmt.Sprintf("column %s.%s is %s, but is declared as %s", s.table, c.Name, c.Type, want.Type))
		}
	}
	return problems
}

// Fingerprint digests the record at seq in an adopted log: its header, and its
// columns among inputs. The log's owner may update any others. It is empty if there
// is no such record.
func (h *history) Fingerprint(q backend.Querier, stored *link.Stored, inputs []*link.Capability, seq int64) (string, error) {
	s := h.selecting(stored, make([]bool, len(h.sources)))
	for _, input := range inputs {
		s.add(slices.Index(h.layout.Capabilities, input))
	}
	s.where = append(s.where, h.seq()+" = "+s.args.Add(data.Int(seq)))
	row, err := backend.First(q.Query(s.sql(), s.args...))
	if row == nil {
		return "", err
	}
	sum := sha256.Sum256(data.PackAll(nil, row))
	return hex.EncodeToString(sum[:12]), nil
}
