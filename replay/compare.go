package replay

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/fold"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/observe"
	"github.com/refold/refold/internal/pipeline"
	"github.com/refold/refold/internal/table"
	"github.com/refold/refold/replay/internal/catalog"
	"github.com/refold/refold/replay/internal/diff"
)

// CompareOptions says what to compare. The zero value compares every projection.
type CompareOptions struct {
	// Only names the projections to compare.
	Only []string
	// MaxDiffs is the most differences to keep for a table; all are counted. Zero
	// is 20, and a negative value keeps none.
	MaxDiffs int
}

// Compare replays one snapshot of history, strictly and in full, and compares the
// result with the stored tables. It writes nothing to the store, and works on a
// read-only one. With newer code than made the rows, it previews an upgrade.
//
// Expected rows wait in temporary files, so memory grows only with carried state.
// A record that cannot be read or folded is a [*capability.RecordError].
func (s *Store) Compare(ctx context.Context, options CompareOptions) (Comparison, error) {
	chosen, err := s.schema.Only(options.Only)
	if err != nil {
		return Comparison{}, err
	}
	c := &comparer{store: s, projections: chosen, maxDiffs: max(0, cmp.Or(options.MaxDiffs, 20)), expected: map[*data.Shape]*diff.Table{}}
	defer c.close()
	ctx, end := s.observer.Start(ctx, observe.Compare)
	err = s.transactUncached(ctx, backend.Snapshot, c.compare)
	end(observe.Outcome{Err: err, Records: c.result.Records})
	if err != nil {
		return Comparison{}, err
	}
	for _, t := range c.result.Tables {
		s.observer.Compared(ctx, t.Name, t.Missing+t.Extra+t.Changed)
	}
	return c.result, nil
}

// comparer makes one comparison: a pass, then a diff of each table, and beside them the
// checks that need no replay.
type comparer struct {
	store       *Store
	projections []*catalog.Projection
	maxDiffs    int
	tables      []*table.Table
	expected    map[*data.Shape]*diff.Table
	result      Comparison
}

// damage is what the checks found.
type damage struct {
	strays []history.Stray
	faults [][]backend.Fault // for each table
}

func (c *comparer) close() {
	for _, expected := range c.expected {
		expected.Close()
	}
}

func (c *comparer) compare(session *catalog.Session) error {
	c.projections = session.Place(c.projections)
	for _, p := range c.projections {
		for _, t := range p.Fold.Tables {
			c.tables = append(c.tables, t)
			c.expected[t.Shape] = diff.NewTable(t.Shape, session.Table(t.Shape.Name), stopOf(session, p))
		}
	}
	if err := c.describeStore(session); err != nil {
		return err
	}
	checking, stopChecking := context.WithCancel(session.Ctx)
	defer stopChecking()
	var found damage
	// Damage to pages and to history's rows is no matter of timing, so the checks need
	// not share the snapshot.
	check := func() error {
		return session.WithReadConn(checking, func(reader *catalog.Session) (err error) {
			found, err = c.findDamage(reader)
			return err
		})
	}
	checkErr, err := pipeline.Beside(check, func() error {
		err := c.replayAndDiff(session)
		if err != nil {
			stopChecking()
		}
		return err
	})
	if err := cmp.Or(err, checkErr); err != nil {
		return err
	}
	c.conclude(found)
	return nil
}

// describeStore starts the result with what needs no replay.
func (c *comparer) describeStore(session *catalog.Session) error {
	if err := session.CheckUnfiltered(c.projections); err != nil {
		return err
	}
	statuses, err := session.Statuses()
	if err != nil {
		return err
	}
	skipped, err := session.StillSkipped()
	if err != nil {
		return err
	}
	unknown, err := session.UnknownKinds()
	if err != nil {
		return err
	}
	warnings, err := session.Warnings(c.projections)
	if err != nil {
		return err
	}
	lapsed, err := session.LapsedSkips(nil)
	if err != nil {
		return err
	}
	c.result = Comparison{
		Head:         session.Head,
		Projections:  []ProjectionStatus{},
		Tables:       []TableComparison{},
		Strays:       []Stray{},
		Skipped:      skipped,
		UnknownKinds: publicKindCounts(unknown),
		Problems:     historyProblems(session),
		Warnings:     append([]string{}, slices.Concat(c.store.db.Backend.Warnings(), warnings, lapsed)...),
	}
	for _, p := range c.projections {
		c.result.Projections = append(c.result.Projections, publicStatus(statuses[p.Index]))
	}
	return nil
}

func (c *comparer) findDamage(session *catalog.Session) (damage, error) {
	strays, err := session.History().Strays(session.Carriers(), max(1, c.maxDiffs))
	if err != nil {
		return damage{}, err
	}
	found := damage{strays: strays, faults: make([][]backend.Fault, len(c.tables))}
	for i, t := range c.tables {
		if session.Table(t.Shape.Name) == nil {
			continue
		}
		found.faults[i], err = session.Tx.Verify(t.Shape.Name)
		if err != nil {
			return damage{}, err
		}
	}
	return found, nil
}

func (c *comparer) replayAndDiff(session *catalog.Session) error {
	var tables []*diff.Table
	for _, t := range c.tables {
		tables = append(tables, c.expected[t.Shape])
	}
	err := session.WithTwinConn(func(twin *catalog.Session) error {
		return diff.ReadStoredBeside(twin.Tx, tables, func() error { return c.replay(session) })
	})
	if err != nil {
		return err
	}
	for _, t := range c.tables {
		compared, err := c.compareTable(session, t)
		if err != nil {
			return err
		}
		c.result.Tables = append(c.result.Tables, compared)
	}
	return nil
}

// replay folds history into the expected rows.
func (c *comparer) replay(session *catalog.Session) error {
	pass, err := c.store.newPass(c.shares(session), fold.Nothing{ReportRemovals: true})
	if err != nil {
		return err
	}
	replay := fold.NewFullReplay(pass)
	if err := replay.ReportProgress(session.History(), session.Head, c.store.options.Progress); err != nil {
		return err
	}
	expect := func(change data.Change) error { return c.expected[change.Table].Expect(change) }
	err = pipeline.WriteBehind(expect, func(sink data.Sink) error { return c.replayPastPositions(session, pass, replay, sink) })
	c.result.Records = replay.Records()
	return err
}

// shares ends each deferred projection at its position, or at that of the last one that consults
// it. A later record that it cannot fold stops no write.
func (c *comparer) shares(session *catalog.Session) []fold.Share {
	shares := catalog.WholeShares(c.projections)
	for i, share := range shares {
		p := c.store.schema.Named(share.Projection.Name)
		if !p.Deferred {
			continue
		}
		shares[i].Through = history.Start
		for _, compared := range c.projections {
			if compared.Index == p.Index || compared.Reads(p) {
				shares[i].Through = max(shares[i].Through, stopOf(session, compared))
			}
		}
	}
	return shares
}

// stopOf returns the seq at which a projection's rows are compared.
func stopOf(session *catalog.Session, p *catalog.Projection) int64 {
	if position, placed := session.Position(p); placed {
		return min(session.Head, position.After())
	}
	return session.Head
}

// replayPastPositions takes each projection's rows as they are at its own position, so that
// lag is not drift. It goes on to the head all the same, since a later record that cannot be
// folded would stop every write.
func (c *comparer) replayPastPositions(session *catalog.Session, pass *fold.Pass, replay *fold.Replay, sink data.Sink) error {
	tablesAt := map[int64][]*table.Table{}
	for _, p := range c.projections {
		stop := stopOf(session, p)
		tablesAt[stop] = append(tablesAt[stop], p.Fold.Tables...)
	}
	// Past its position only a table's inserts matter, which may repeat a key.
	taken := map[*data.Shape]bool{}
	var insertOnly []*table.Table
	upToPositions := func(change data.Change) error {
		if taken[change.Table] && change.Op != data.Insert {
			return nil
		}
		return sink(change)
	}
	runTo := func(stop int64, drained []*table.Table) error {
		if stop > replay.Position() {
			if _, err := replay.Run(session.Ctx, session.History(), stop, fold.Limit{}, upToPositions); err != nil {
				return err
			}
		}
		return pass.DrainTables(upToPositions, drained)
	}
	for _, stop := range slices.Sorted(maps.Keys(tablesAt)) {
		if err := runTo(stop, tablesAt[stop]); err != nil {
			return err
		}
		for _, t := range tablesAt[stop] {
			taken[t.Shape] = true
			if pass.IsInsertOnly(t) {
				insertOnly = append(insertOnly, t)
			}
		}
	}
	return runTo(session.Head, insertOnly)
}

func (c *comparer) compareTable(session *catalog.Session, t *table.Table) (TableComparison, error) {
	shape, expected := t.Shape, c.expected[t.Shape]
	actual := session.Table(shape.Name)
	owner := c.store.schema.Owner(shape.Name)
	result := TableComparison{Diffs: []Diff{}, Problems: []Problem{}}
	result.Name = shape.Name
	result.Projection = owner.Name
	result.noteShape(shape, actual)
	if err := result.notePosition(session, owner); err != nil {
		return TableComparison{}, err
	}

	err := expected.Walk(session.Ctx, func(d diff.Difference) error {
		result.count(d)
		result.noteWrongType(t, d.Stored)
		if len(result.Diffs) < c.maxDiffs {
			result.Diffs = append(result.Diffs, publicDiff(d, shape, expected.StoredColumns()))
		}
		return nil
	})
	result.Rows = expected.Rows()
	if damage := expected.Damage(); damage != nil {
		result.note(CorruptTable, damage.Error())
	}
	return result, err
}

// conclude adds what the checks found, and gives the verdict.
func (c *comparer) conclude(found damage) {
	for _, stray := range found.strays {
		c.result.Strays = append(c.result.Strays, Stray(stray))
	}
	c.result.Equal = len(found.strays) == 0 && len(c.result.Problems) == 0
	for i := range c.result.Tables {
		t := &c.result.Tables[i]
		t.noteFaults(found.faults[i])
		c.result.Equal = c.result.Equal && t.Equal()
	}
}
