package compare

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/progress"
	"github.com/refold/refold/internal/table"
	"github.com/refold/refold/replay/internal/audit"
	"github.com/refold/refold/replay/internal/catalog"
	"github.com/refold/refold/replay/internal/diff"
)

// Story is the history of one row. Rows and keys are packed, and a row is "" where there is none.
type Story struct {
	Table *table.Table
	Key   string
	// Changes has one entry for each record that wrote or removed the row, up to the seq Through.
	Changes []Change
	Through int64
	// Stored is the rows that have the key, as of the seq Position. Only an external table can have several.
	Stored   []string
	Position int64
	Status   catalog.Status // of the table's projection
	// Misshapen and Corruption say why the stored row could not be read. A missing table is misshapen.
	Misshapen  bool
	Corruption error
	// Difference is how the stored row differs from what history gives at Position. It is nil if it does
	// not, or if the story ends before that.
	Difference *Difference
	Warnings   []string

	table *Table
	// duplicate blames the first record that added the key to an insert-only table again.
	duplicate error
}

// Change is what one record did to a row.
type Change struct {
	By            history.Header
	Before, After string
}

// Explain replays a table's projection through a seq, and watches one key, which is given as text. Of the
// request it uses the settings, the worker and the owners' snapshot.
func Explain(session *catalog.Session, request Request, tableName string, key []string, through int64) (*Story, error) {
	owner, t, err := findTable(session, tableName)
	if err != nil {
		return nil, err
	}
	values, err := parseKey(t.Declared.Shape, key)
	if err != nil {
		return nil, err
	}
	if err := session.Health().CheckKindsKnown(); err != nil {
		return nil, err
	}
	c := &comparer{Request: request, session: session, meter: progress.New(request.OverallProgress)}
	defer c.close()
	teller, canTell := c.source(c.supplierOf(owner)).(storyteller)
	if !canTell {
		return nil, fmt.Errorf("no record can be named for a row of %s, since neither handlers nor a worker give its rows", tableName)
	}
	s := &Story{Table: t, Key: string(data.PackAll(nil, values)), Through: through, Status: catalog.Status{State: catalog.Current}}
	s.table = &Table{Table: t, Owner: owner}
	read := s.readOwn
	if slices.Contains(session.Schema.Audits, owner) {
		read = s.readExternal
	}
	if err := read(c); err != nil {
		return nil, err
	}
	if s.Status.IsStopped() {
		s.Through = min(s.Through, s.Position) // It has no story after that.
	}
	c.meter.Begin("replaying", 1)
	err = teller.watch(&watcher{table: s.table, saw: s.noteWrite}, s.Through)
	if err = cmp.Or(s.duplicate, err); err != nil {
		return nil, err
	}
	if wasRead := !s.Misshapen && s.Corruption == nil; wasRead && s.Through >= s.Position {
		err = s.findDifference()
	}
	return s, err
}

// findTable returns the table that is declared under a name, and its projection.
func findTable(session *catalog.Session, name string) (*catalog.Projection, *table.Table, error) {
	var known []string
	// An audit comes first, since its projection may also keep a copy of the external table.
	for _, p := range slices.Concat(session.Schema.Audits, session.LocateAll(session.Schema.Projections)) {
		for _, t := range p.Fold.Tables {
			if t.Declared.Shape.Name == name {
				return p, t, nil
			}
			known = append(known, t.Declared.Shape.Name)
		}
	}
	slices.Sort(known)
	return nil, nil, fmt.Errorf("no projection has a table %q; choose from %s", name, strings.Join(slices.Compact(known), ", "))
}

func parseKey(shape *data.Shape, texts []string) ([]data.Value, error) {
	if len(texts) != shape.Keys {
		const format = "the key of %s is (%s); give one value for each column, not %d in all"
		return nil, fmt.Errorf(format, shape.Name, strings.Join(shape.KeyNames(), ", "), len(texts))
	}
	key := make([]data.Value, len(texts))
	for i, text := range texts {
		column := &shape.Columns[i]
		var err error
		key[i], err = column.Parse(text)
		if err != nil {
			return nil, fmt.Errorf("%s.%s is of type %s, and %q is not: %w", shape.Name, column.Name, column.Type, text, err)
		}
	}
	return key, nil
}

func (s *Story) readOwn(c *comparer) error {
	session := c.session
	if err := session.Health().CheckUnfiltered([]*catalog.Projection{s.table.Owner}); err != nil {
		return err
	}
	statuses, err := session.Statuses()
	if err != nil {
		return err
	}
	s.Status = statuses[s.table.Owner.Index]
	s.Position = s.Status.Position
	if actual := session.Table(s.Table.Shape.Name); actual == nil || len(actual.Differences(s.Table.Shape)) > 0 {
		s.Misshapen = true
		return nil
	}
	err = s.findStored(s.Table.ByKey().Rows(session.Tx, s.Key))
	if errors.Is(err, backend.ErrCorrupt) {
		s.Corruption = err
		return nil
	}
	return err
}

// readExternal scans the table, whose key may be of other types than the declared ones.
func (s *Story) readExternal(c *comparer) error {
	err := c.addExternal(s.table.Owner, s.Table)
	if errors.Is(err, audit.ErrMissing) {
		s.Misshapen = true
		return nil
	}
	if err != nil {
		return err
	}
	s.table = c.result.Tables[0]
	s.Position = s.table.Stop
	if s.Through >= s.Position {
		if err := s.learnForms(c); err != nil {
			return err
		}
	}
	s.Warnings = c.result.Warnings
	keys, err := s.table.restate([]string{s.Key})
	if err != nil {
		return err
	}
	s.Key = keys[0]
	return s.findStored(func(yield func(string, error) bool) {
		for row, err := range s.table.Audited.Scan(nil, nil) {
			if !yield(string(data.PackAll(nil, row)), err) {
				return
			}
		}
	})
}

// learnForms begins as a comparison of the table does, so that the row is judged as it would be in one.
func (s *Story) learnForms(c *comparer) error {
	quiet := *c
	quiet.Audits = []*catalog.Projection{s.table.Owner}
	quiet.Progress = nil
	quiet.meter.Begin("comparing", 0.5)
	if err := quiet.readBothSides(s.Position); err != nil {
		return err
	}
	return c.lookCloser(s.table)
}

// findStored takes those of some rows that have exactly the key.
func (s *Story) findStored(rows iter.Seq2[string, error]) error {
	for row, err := range rows {
		if err != nil {
			return err
		}
		if data.Leading(row, s.Table.Shape.Keys) == s.Key {
			s.Stored = append(s.Stored, row)
		}
	}
	return nil
}

func (s *Story) findDifference() error {
	past := slices.DeleteFunc(slices.Clone(s.Changes), func(c Change) bool { return c.By.Seq > s.Position })
	var found diff.Difference
	if len(s.Stored) > 0 {
		found.Stored = data.UnpackAll(s.Stored[0])
	}
	if len(past) > 0 {
		last := past[len(past)-1]
		found.Origin.Seq = last.By.Seq
		rows, err := s.table.restate([]string{last.After})
		if err != nil {
			return err
		}
		if rows[0] != "" {
			found.Expected = data.UnpackAll(rows[0])
		}
	}
	if found.Stored == nil && found.Expected == nil {
		return nil
	}
	if found.Stored != nil && found.Expected != nil {
		found.Changed = s.Table.Shape.Names()
	}
	s.Difference = judge(s.Table, s.Table.Shape.Names(), found)
	if s.Difference == nil || s.Difference.Changed == nil {
		return nil
	}
	s.Difference.Blame = map[string]int64{}
	for _, change := range past {
		s.Difference.blame(s.Table.Shape, change.By.Seq, data.UnpackAll(change.Before), data.UnpackAll(change.After))
	}
	return nil
}

// noteWrite makes one change of all that a record writes to the row.
func (s *Story) noteWrite(w write) {
	if w.key != s.Key {
		return
	}
	by, row := w.by, w.row
	change := Change{By: by, After: row}
	if n := len(s.Changes); n > 0 {
		if s.duplicate == nil && !slices.Contains(s.table.Owner.Fold.Keeps, s.Table.Declared) {
			s.duplicate = history.BlameDuplicate(by, s.table.Owner.Name, &data.DuplicateError{Table: s.Table.Shape, Key: s.Key})
		}
		last := &s.Changes[n-1]
		if last.By.Seq == by.Seq {
			last.After = row
			return
		}
		change.Before = last.After
	}
	s.Changes = append(s.Changes, change)
}
