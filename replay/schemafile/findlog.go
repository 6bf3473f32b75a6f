package schemafile

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// This file is the part of a survey that chooses the log's table, its position and its rows.

// candidate is a table that may be the log.
type candidate struct {
	table   string
	layout  layout
	score   int
	columns []string
}

// findLog takes a table of a known layout, or else the likeliest guess that has a position.
func (s *survey) findLog() error {
	candidates, err := s.findCandidates()
	if err != nil {
		return err
	}
	for i, chosen := range candidates {
		s.layout = chosen.layout
		if err := s.choosePosition(); err != nil {
			return err
		}
		if s.layout.position != "" {
			s.noteColumns(chosen)
			s.noteOthers(slices.Delete(candidates, i, i+1))
			return nil
		}
	}
	const advice = "write the file by hand, as docs/reference/schema-files.md describes"
	subject := "no table has"
	if s.wanted != "" {
		subject = s.wanted + " does not have"
	}
	refusal := fmt.Sprintf("%s both a unique integer position and a column that is named like a kind; %s", subject, advice)
	return backend.Incompatible("%s", strings.Join(append([]string{refusal}, s.notes...), ". "))
}

// findCandidates looks at the tables that are wanted, or else at all.
func (s *survey) findCandidates() (_ []candidate, err error) {
	s.sources, err = s.db.Sources()
	if err != nil {
		return nil, err
	}
	sources := s.wantedSources()
	if len(sources) == 0 && s.wanted != "" {
		return nil, backend.Incompatible("there is no table %s that this user can read; there are %s", s.wanted, listSome(s.sources))
	}
	return s.candidatesAmong(sources)
}

// candidatesAmong returns the likeliest first.
func (s *survey) candidatesAmong(sources []string) (candidates []candidate, err error) {
	for _, source := range sources {
		_, err := s.db.Attempt("SELECT 1 FROM " + source + " h LIMIT 0")
		if rejection, isRejected := errors.AsType[backend.Rejection](err); isRejected {
			s.note("The table %s was passed over, since it cannot be read: %s.", source, rejection)
			continue
		}
		table, describeErr := s.db.Describe(source)
		if err := cmp.Or(err, describeErr); err != nil {
			return nil, err
		}
		if known, recognised := recognise(table, s.server); recognised {
			candidates = append(candidates, candidate{source, known, math.MaxInt, table.Names()})
		} else if guessed, score := guess(table, s.server); score > 0 {
			candidates = append(candidates, candidate{source, guessed, score, table.Names()})
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return cmp.Compare(b.score, a.score) })
	return candidates, nil
}

// wantedSources takes a name as it is spelled if there is such a table, and otherwise in any case, or less its schema.
func (s *survey) wantedSources() []string {
	those := func(test func(name string) bool) []string {
		return slices.DeleteFunc(slices.Clone(s.sources), func(source string) bool { return !test(strings.ReplaceAll(source, `"`, "")) })
	}
	if s.wanted == "" {
		return those(func(name string) bool { return !strings.HasPrefix(plainTableName(name), backend.OwnPrefix) })
	}
	wanted := strings.ReplaceAll(s.wanted, `"`, "")
	if exact := those(func(name string) bool { return name == wanted }); len(exact) > 0 {
		return exact
	}
	inDefaultSchema := strings.TrimPrefix(strings.TrimPrefix(wanted, "public."), "main.")
	return those(func(name string) bool { return strings.EqualFold(name, inDefaultSchema) })
}

func (s *survey) noteColumns(chosen candidate) {
	if chosen.layout.store == "" && chosen.layout.stream == "" {
		const format = `If one of its columns says what a record is about, give columns = {"stream": "THAT_COLUMN"}. It has %s.`
		s.note(format, listSome(chosen.columns))
	}
}

func (s *survey) noteOthers(others []candidate) {
	if s.layout.note != "" {
		s.note("%s", s.layout.note)
	}
	var names []string
	for _, other := range others {
		names = append(names, other.table)
	}
	if names != nil {
		s.note("These could be logs too, and --init --source TABLE takes one of them: %s.", listSome(names))
	}
}

func listSome(names []string) string {
	const most = 20
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// choosePosition gives a guessed layout the first of its positions that is a unique integer, if one is.
func (s *survey) choosePosition() error {
	l := &s.layout
	for _, position := range l.positions {
		repeats, isInteger, err := s.countRepeats(position)
		if err != nil {
			return err
		}
		if isInteger && repeats == 0 {
			l.position = position
			return s.noteOneStream()
		}
		if isInteger {
			s.note("The column %s of %s is not the position, since it is not unique.", position, l.source)
		}
	}
	return nil
}

// noteOneStream warns that a position has not yet had the chance to repeat.
func (s *survey) noteOneStream() error {
	l := &s.layout
	if l.stream == "" || l.position == "rowid" {
		return nil
	}
	streams, err := backend.Integer(s.db.Stream("SELECT count(DISTINCT CAST(" + l.stream + " AS text)) FROM " + l.source))
	if streams < 2 {
		s.note("The log has no two streams yet, so check that %s does not start again in each.", l.position)
	}
	return err
}

// countRepeats returns how many records have no position of their own, and whether the positions are integers.
func (s *survey) countRepeats(position string) (repeats int64, isInteger bool, err error) {
	l := &s.layout
	const format = "SELECT count(*) - count(DISTINCT p), coalesce(max(p), 0) FROM (SELECT %s AS p FROM %s WHERE %s) h"
	rows, err := s.db.Attempt(fmt.Sprintf(format, position, l.source, cmp.Or(l.where(), "TRUE")))
	if _, isRejected := errors.AsType[backend.Rejection](err); isRejected {
		return 0, false, nil
	}
	if err != nil {
		return 0, false, err
	}
	return rows[0][0].Int, rows[0][1].Class == data.ClassInt, nil
}

// chooseTenant narrows the log to its largest tenant, if each has positions of its own.
func (s *survey) chooseTenant() error {
	l := &s.layout
	if l.tenant == "" {
		return nil
	}
	tenants, err := s.db.Attempt(fmt.Sprintf("SELECT CAST(%s AS text) FROM %s GROUP BY 1 ORDER BY count(*) DESC, 1", l.tenant, l.source))
	if _, hasNoTenants := errors.AsType[backend.Rejection](err); hasNoTenants || len(tenants) == 0 && err == nil {
		return nil
	}
	repeats, _, countErr := s.countRepeats(l.position)
	if err := cmp.Or(err, countErr); err != nil {
		return err
	}
	largest := tenants[0][0]
	ownSequence := l.sequence + "_" + largest.Text
	hasOwnSequence := false
	if plainName.MatchString("_" + largest.Text) {
		found, _ := s.db.Sequence(ownSequence, "") // The error says that there is none.
		hasOwnSequence = found != 0
	}
	if repeats == 0 && !hasOwnSequence {
		return nil
	}
	s.note("Each tenant numbers its events apart, so a file can read only one. This is for the largest of %d; make one for each.", len(tenants))
	l.filters = append(l.filters, filter{l.tenant + " = " + s.db.Literal(largest), "events of other tenants"})
	l.sequence = ""
	if hasOwnSequence {
		l.sequence = ownSequence
	}
	return nil
}

// checkUnique checks the position of a known layout. A guessed one has been checked already.
func (s *survey) checkUnique() error {
	if s.layout.store == "" {
		return nil
	}
	repeats, _, err := s.countRepeats(s.layout.position)
	if repeats > 0 {
		s.note("The position is not unique: %d records repeat one or have none. The file will not run until where leaves those out.", repeats)
	}
	return err
}

func (s *survey) explainFilters() error {
	for _, f := range s.layout.filters {
		count, err := backend.Integer(s.db.Stream("SELECT count(*) FROM " + s.layout.source + " WHERE (" + f.condition + ") IS NOT TRUE"))
		if err != nil {
			return err
		}
		s.note("Its where leaves out the %s, of which there are %d now.", f.leavesOut, count)
	}
	return nil
}
