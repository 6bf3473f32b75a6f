package rebuild

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/fold"
	"github.com/refold/refold/internal/progress"
	"github.com/refold/refold/internal/table"
	"github.com/refold/refold/replay/internal/catalog"
	"github.com/refold/refold/replay/internal/plan"
)

// job is one step of a plan, with what it needs to run.
type job struct {
	plan.Step
	Settings
	Projections []*catalog.Projection
	Meter       *progress.Meter
}

// end returns the last seq that the job replays in a session.
func (j job) end(s *catalog.Session) int64 { return min(j.Through, s.Head) }

// Result describes a rebuild.
type Result struct {
	Records, Head int64
	Tables        []*TableResult
	Orphans       []backend.Orphans
	UnknownKinds  []catalog.KindCount
	Warnings      []string
	// WALKept says that a reader kept the write-ahead log from being truncated.
	WALKept bool
}

// add takes in the result of another step.
func (r *Result) add(other Result) {
	r.Records = max(r.Records, other.Records)
	r.Head = max(r.Head, other.Head)
	r.Tables = append(r.Tables, other.Tables...)
	r.Orphans = append(r.Orphans, other.Orphans...)
	r.Warnings = append(r.Warnings, other.Warnings...)
	r.UnknownKinds = other.UnknownKinds
}

// TableResult is a rebuilt table, and the rows that it now has.
type TableResult struct {
	Name, Projection string
	Rows             int64
	// Corrected says that only rows which differed were written, and so were counted.
	Corrected               bool
	Added, Removed, Changed int64
}

// build is what both kinds of rebuild share: a replay over nothing, and its tables. It
// must be closed.
type build struct {
	job     job
	replay  *fold.Replay
	scratch backend.ScratchNames
	result  Result
	tally   int64 // of the records that the replay has passed, for the positions

	unstaged   []backend.Replacement
	stages     []stage
	replaced   map[*data.Shape]*replacedTable
	correctors []*corrector
	corrected  map[*data.Shape]*corrector
	keeper     *keeper
}

// stage is some tables that were staged together.
type stage struct {
	replacements []backend.Replacement
	staged       backend.Staged
}

type replacedTable struct {
	target *data.Shape // takes its rows, once it is staged
	result *TableResult
}

func newBuild(s *catalog.Session, job job) (*build, error) {
	if err := s.Roster().CheckOwnership(job.Projections); err != nil {
		return nil, err
	}
	if err := s.Health().CheckUnfiltered(job.Projections); err != nil {
		return nil, err
	}
	if err := s.Health().CheckKindsKnown(); err != nil {
		return nil, err
	}
	shares := catalog.WholeShares(job.Projections)
	config := fold.Config{Layout: s.Schema.Layout, Shares: shares, Ground: fold.Nothing{}}
	config.BufferRows = job.BufferRows
	config.MemoryBudget = job.MemoryBudget
	pass, err := fold.NewPass(config)
	if err != nil {
		return nil, err
	}
	b := &build{job: job, replay: fold.NewReplay(pass), replaced: map[*data.Shape]*replacedTable{}, corrected: map[*data.Shape]*corrector{}}
	b.keeper, err = newKeeper(s, job)
	if err != nil {
		return nil, err
	}
	for _, p := range catalog.Parts(job.Projections...) {
		for _, t := range p.Fold.Tables {
			existing := s.Table(t.Shape.Name)
			if err := b.checkReplaceable(existing, t.Shape); err != nil {
				return nil, err
			}
			b.addTable(p, t, existing)
		}
	}
	return b, b.replay.ReportProgress(s.History(), job.end(s), job.Meter.StepAnd(job.Progress))
}

// ownersAddition names something of its owner's that a table would lose if it were replaced, or is "".
func ownersAddition(existing *backend.Table) string {
	if len(existing.Added) > 0 {
		return "the column " + existing.Added[0]
	}
	return cmp.Or(existing.Constraints...)
}

// checkReplaceable refuses to give a table a new shape at the cost of its owner's additions. It warns of a
// column that may be one, in a table whose declaration an earlier release did not record.
func (b *build) checkReplaceable(existing *backend.Table, shape *data.Shape) error {
	if existing == nil || len(existing.Differences(shape)) == 0 {
		return nil
	}
	if addition := ownersAddition(existing); addition != "" {
		const format = "table %s has a new shape, and replacing it would lose %s, which no build declared; drop that, and rebuild again"
		return backend.Incompatible(format, shape.Name, addition)
	}
	for _, name := range existing.Names() {
		if shape.Index(name) < 0 && !existing.KnowsAdditions {
			b.result.Warnings = append(b.result.Warnings, fmt.Sprintf("the column %s of %s is not declared, and has been dropped", name, shape.Name))
		}
	}
	return nil
}

func (b *build) addTable(owner *catalog.Projection, t *table.Table, existing *backend.Table) {
	shape := t.Shape
	result := &TableResult{Name: shape.Name, Projection: owner.Fold.Name}
	b.result.Tables = append(b.result.Tables, result)
	if existing != nil && len(existing.Differences(shape)) == 0 && b.methodFor(existing) != plan.Replace {
		p := newCorrector(t, existing, result)
		b.correctors = append(b.correctors, p)
		b.corrected[shape] = p
		return
	}
	b.replace(shape, existing, result)
}

// methodFor corrects a table to which its owner has added, since only that keeps what was added.
func (b *build) methodFor(existing *backend.Table) plan.Method {
	if ownersAddition(existing) != "" || len(existing.Required) > 0 {
		return plan.Correct
	}
	return b.job.Method
}

func (b *build) replace(shape *data.Shape, existing *backend.Table, result *TableResult) {
	b.replaced[shape] = &replacedTable{result: result}
	b.unstaged = append(b.unstaged, backend.Replacement{
		Table:    shape,
		Existing: existing,
		NewName:  b.scratch.Next("new"),
		AuxName:  b.scratch.Next("aux"),
	})
}

// replaceInstead gives up a corrector. The caller stages its table, loads the corrector's expected
// rows into that, and closes the corrector.
func (b *build) replaceInstead(p *corrector) {
	delete(b.corrected, p.shape)
	b.correctors = slices.DeleteFunc(b.correctors, func(other *corrector) bool { return other == p })
	b.replace(p.shape, p.existing, p.result)
}

// stage makes a staged table for each table that will be replaced and has none yet.
func (b *build) stage(makeTables func([]backend.Replacement) (backend.Staged, error)) error {
	staged, err := makeTables(b.unstaged)
	if err != nil {
		return err
	}
	for i, r := range b.unstaged {
		b.replaced[r.Table].target = staged.Target(i)
	}
	b.stages = append(b.stages, stage{replacements: b.unstaged, staged: staged})
	b.unstaged = nil
	return nil
}

// replacements returns every table that has been staged.
func (b *build) replacements() []backend.Replacement {
	var all []backend.Replacement
	for _, s := range b.stages {
		all = append(all, s.replacements...)
	}
	return all
}

func (b *build) close() {
	for _, p := range b.correctors {
		p.close()
	}
	b.keeper.close()
	b.replay.Close()
}

// loader returns the sink that writes the replaced tables' rows to staged tables in tx.
func (b *build) loader(tx backend.Tx) data.Sink {
	return func(change data.Change) error {
		table := b.replaced[change.Table]
		table.result.Rows += change.RowsGained()
		change.Table = table.target
		return tx.Write(change)
	}
}

// expectOr returns a sink that gives each corrector its expected rows, and load the rest.
func (b *build) expectOr(load data.Sink) data.Sink {
	return func(change data.Change) error {
		if p := b.corrected[change.Table]; p != nil {
			return p.expect(change)
		}
		return load(change)
	}
}

// publish gives the live tables their new rows, and records whose they are.
func (b *build) publish(s *catalog.Session) error {
	b.job.Meter.Begin("publishing", publishedAt)
	if len(b.keeper.uncorrected(b.correctors)) > 0 || s.Roster().TakesBack(b.job.Projections...) {
		if err := s.ExcludeReaders(); err != nil {
			return err
		}
	}
	if err := s.Tx.LoosenKeys(b.alterations(), func() error { return b.writeLiveTables(s) }); err != nil {
		return err
	}
	b.job.Meter.Begin("committing", 1)
	b.result.Records = b.replay.Records()
	b.result.Head = s.Head
	if err := s.Roster().RecordBuilt(b.job.Projections, b.job.end(s), b.tally, b.keeper.plan); err != nil {
		return err
	}
	return b.job.NoteFailures(s)
}

// review looks for what the report should mention, once the rows are in place.
func (b *build) review(s *catalog.Session) (err error) {
	b.result.UnknownKinds, err = s.Health().UnknownKinds()
	if err != nil {
		return err
	}
	warnings, err := s.Health().Warnings(b.job.Projections)
	if err != nil {
		return err
	}
	b.result.Warnings = append(b.result.Warnings, warnings...)
	unsafe, err := s.Schema.History.FenceWarning(s.Log)
	if err != nil {
		return err
	}
	if unsafe != "" {
		b.result.Warnings = append(b.result.Warnings, unsafe)
	}
	for _, p := range b.job.Projections {
		if p.Placement.Kept {
			const format = "projection %s was rebuilt in kept tables, since a later build has the declared ones"
			b.result.Warnings = append(b.result.Warnings, fmt.Sprintf(format, p.Name))
		}
	}
	return b.findOrphans(s)
}

func (b *build) alterations() []backend.Alteration {
	var all []backend.Alteration
	for _, r := range b.replacements() {
		if r.Existing != nil {
			all = append(all, backend.Alteration{Table: r.Table.Name, Deletes: true})
		}
	}
	for _, p := range b.correctors {
		if p.hasCorrections() {
			all = append(all, backend.Alteration{Table: p.shape.Name, Deletes: p.corrections[data.Delete].Len() > 0, Updates: p.corrections[data.Upsert].Len() > 0})
		}
	}
	return all
}

func (b *build) writeLiveTables(s *catalog.Session) error {
	for _, stage := range b.stages {
		if err := stage.staged.Publish(s.Tx); err != nil {
			return err
		}
	}
	for i, p := range b.correctors {
		if err := p.apply(s.Ctx, s.Tx); err != nil {
			return err
		}
		b.job.Meter.Step(int64(i+1), int64(len(b.correctors)))
	}
	return nil
}

// findOrphans looks for an application's rows whose foreign keys now lead nowhere.
func (b *build) findOrphans(s *catalog.Session) error {
	var names []string
	for _, r := range b.replacements() {
		if r.Existing != nil || s.Head != 0 { // A new store has nothing that could be orphaned.
			names = append(names, r.Table.Name)
		}
	}
	for _, p := range b.correctors {
		names = append(names, p.shape.Name)
	}
	if len(names) == 0 {
		return nil
	}
	orphans, err := s.Tx.Orphans(names)
	b.result.Orphans = orphans
	return err
}
