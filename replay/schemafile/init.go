package schemafile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"go.starlark.net/starlark"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/form"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/target"
	"github.com/refold/refold/internal/timetext"
	"github.com/refold/refold/replay"
)

// Init finds the event log in a database, and returns the text of a schema file for it, which runs
// as it is. It writes nothing. Of the options it uses Backend and Timeout.
func Init(ctx context.Context, database string, options replay.Options) (string, error) {
	return initFrom(ctx, database, "", options)
}

func initFrom(ctx context.Context, database, table string, options replay.Options) (string, error) {
	var file string
	err := withSurvey(ctx, database, options, func(s *survey) error {
		s.wanted = table
		steps := []func() error{s.findLog, s.chooseTenant, s.checkUnique, s.explainFilters, s.countKinds, s.sample, s.checkTimes, s.findSequence}
		for _, step := range steps {
			if err := step(); err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
		}
		file = s.file()
		return nil
	})
	return file, err
}

// withSurvey gives fn a survey that has yet to begin, of a snapshot of a database.
func withSurvey(ctx context.Context, database string, options replay.Options, fn func(*survey) error) error {
	open, err := target.Driver(database, options.Backend)
	if err != nil {
		return err
	}
	db, err := open(ctx, backend.Config{Target: database, ReadOnly: true, Timeout: cmp.Or(options.Timeout, 30*time.Second)})
	if err != nil {
		return err
	}
	defer db.Close()
	tx, err := db.Begin(ctx, backend.Snapshot)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	return fn(&survey{db: tx, name: db.Info().Name, server: db.Info().IsServer})
}

// survey is what has been found out about a database's log.
type survey struct {
	db         backend.Tx
	name       string
	server     bool
	wanted     string // the table that was asked for, if any
	sources    []string
	unreadable []string // by their dotted names

	layout layout
	kinds  []*surveyedKind
	notes  []string
}

type surveyedKind struct {
	name    string
	records int64
	sampled int
	members map[string]bool
}

// records renders the log as a source with the columns k, p, t, d and s.
func (s *survey) records() string {
	l := &s.layout
	var columns []string
	for name, expression := range map[string]string{"p": l.position, "t": l.time, "d": l.data, "s": l.stream} {
		columns = append(columns, history.As(cmp.Or(expression, "NULL"), name))
	}
	return fmt.Sprintf("(SELECT coalesce(CAST((%s) AS text), '') AS k, %s FROM %s WHERE %s)",
		l.kind, strings.Join(columns, ", "), l.source, cmp.Or(l.where(), "TRUE"))
}

// maxKinds is more than any log has. A guess that gives more has found the wrong column.
const maxKinds = 1000

func (s *survey) countKinds() error {
	for row, err := range s.db.Stream(fmt.Sprintf("SELECT k, count(*) FROM %s h GROUP BY k ORDER BY 2 DESC, 1 LIMIT %d", s.records(), maxKinds)) {
		if err != nil {
			return err
		}
		s.kinds = append(s.kinds, &surveyedKind{name: row[0].Text, records: row[1].Int, members: map[string]bool{}})
	}
	if len(s.kinds) == maxKinds {
		s.note("Only the %d commonest kinds are listed. Check that kind is the right column.", maxKinds)
	}
	return nil
}

// sample reads the first records of each kind, for their members. It leaves out a payload
// that a handler could not be given.
func (s *survey) sample() error {
	const perKind, mostRecords = 500, 500_000
	described, err := s.db.Describe(s.records())
	if err != nil {
		return err
	}
	kinds := map[string]*surveyedKind{}
	for _, kind := range s.kinds {
		kinds[kind.name] = kind
	}
	sql := fmt.Sprintf("SELECT k, %s FROM %s h LIMIT %d", described.Select("h", "d"), s.records(), mostRecords)
	var json jsonReader
	for row, err := range s.db.Stream(sql) {
		if err != nil {
			return err
		}
		kind := kinds[row[0].Text]
		if kind == nil || kind.sampled == perKind || s.layout.data == "" {
			continue
		}
		kind.sampled++
		payload, err := toStarlark(row[1], data.TypeJSON, &json)
		if err != nil {
			s.note("The column %s does not always hold JSON, so it is left out. Add it to columns to read it.", s.layout.data)
			s.layout.data = ""
		}
		kind.addMembers("", payload)
	}
	return nil
}

// checkTimes reads the whole of the time's column. It finds the unit of numbers, or leaves out a time that
// some record could not be given.
func (s *survey) checkTimes() error {
	l := &s.layout
	described, err := s.db.Describe(s.records())
	if err != nil {
		return err
	}
	if column, _ := described.Column("t"); l.time == "" || column.Means == data.TypeTimestamp {
		return nil
	}
	var texts, others, numbers int64
	earliest, latest := math.Inf(1), math.Inf(-1)
	inUnit := map[int64]int64{} // how many numbers have the size of each unit
	for row, err := range s.db.Stream("SELECT " + described.Select("h", "t") + " FROM " + s.records() + " h") {
		if err != nil {
			return err
		}
		if _, isTime := timetext.Stored(row[0].Text); isTime {
			texts++
		} else if row[0].Class == data.ClassInt || row[0].Class == data.ClassReal {
			numbers++
			x := form.Form{}.Read(data.TypeReal, row[0]).Float()
			earliest, latest = min(earliest, x), max(latest, x)
			inUnit[data.NanosInUnit(row[0])]++
		} else {
			others++
		}
	}
	if others > 0 || texts > 0 && numbers > 0 {
		s.note("The column %s does not always hold a time, so it is left out.", l.time)
		l.time = ""
	} else if numbers > 0 {
		s.chooseUnit(inUnit, numbers, earliest, latest)
	}
	return nil
}

// chooseUnit takes the unit of the largest numbers, since in any other those would be past the year 5000.
func (s *survey) chooseUnit(inUnit map[int64]int64, numbers int64, earliest, latest float64) {
	l := &s.layout
	finest := slices.Min(slices.Collect(maps.Keys(inUnit)))
	smaller := numbers - inUnit[finest]
	if smaller > inUnit[finest] {
		s.note("The numbers in %s are not all in one unit, so it is left out. Give time an expression that makes them so.", l.time)
		l.time = ""
		return
	}
	inTime := func(x float64) time.Time { return time.Unix(int64(x*float64(finest)/1e9), 0).UTC() }
	if year := inTime(latest).Year(); year < 1980 || year > 2200 {
		s.note("The numbers in %s count from 1970 in no usual unit, so it is left out. Give time an expression that does.", l.time)
		l.time = ""
		return
	}
	l.timeUnit = map[int64]string{1e9: "s", 1e6: "ms", 1e3: "us", 1: "ns"}[finest]
	s.note("In the unit %s, its times run from %s to %s. Check that.", l.timeUnit, inTime(earliest).Format(time.DateOnly), inTime(latest).Format(time.DateOnly))
}

func (s *survey) note(format string, args ...any) {
	s.notes = append(s.notes, fmt.Sprintf(format, args...))
}

func (k *surveyedKind) addMembers(prefix string, value starlark.Value) {
	const most = 40
	object, isObject := value.(*starlark.Dict)
	if !isObject {
		return
	}
	for key, member := range object.Entries() {
		name, _ := starlark.AsString(key)
		if _, nested := member.(*starlark.Dict); nested && strings.Count(prefix, ".") < 2 {
			k.addMembers(prefix+name+".", member)
		} else if len(k.members) < most {
			k.members[prefix+name] = true
		}
	}
}

func (s *survey) findSequence() error {
	l := &s.layout
	if l.ordered || l.sequence != "" {
		return nil
	}
	_, err := s.db.Sequence("", "SELECT p FROM "+s.records()+" h")
	if !errors.Is(err, backend.ErrNoSequence) {
		return err
	}
	l.ordered = true
	s.note("No sequence is behind the position, so ordered is a guess. If a sequence gives positions out, name it in sequence instead.")
	return nil
}
