// Package rebuild gives projections the rows that a replay of history makes. [Plain] does
// so in one transaction, and [Online] in many short ones, beside writers. Either way
// readers see all the old rows or all the new.
//
// Its caller holds the rebuild lock, and has chosen the projections.
package rebuild

import (
	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/fold"
	"github.com/refold/refold/replay/internal/catalog"
)

// Job says what to rebuild.
type Job struct {
	Projections []*catalog.Projection
	BufferRows  int
	Progress    func(done, total int64) // or nil
}

// Result describes a rebuild.
type Result struct {
	Records, Head int64
	Tables        []TableResult
	Orphans       []backend.Orphans
}

// TableResult is a rebuilt table, and the rows that it now has.
type TableResult struct {
	Name, Projection string
	Rows             int64
}

// build is what both kinds of rebuild share: a replay over nothing, and its tables.
type build struct {
	job          Job
	replay       *fold.Replay
	replacements []backend.Replacement
	indexOf      map[*data.Shape]int // among the replacements
	result       Result              // with a table for each replacement
}

func newBuild(s *catalog.Session, job Job) (*build, error) {
	if err := s.CheckOwnership(job.Projections); err != nil {
		return nil, err
	}
	shares := catalog.WholeShares(job.Projections)
	pass, err := fold.NewPass(fold.Config{Layout: s.Schema.Layout, Shares: shares, Ground: fold.Nothing{}, BufferRows: job.BufferRows})
	if err != nil {
		return nil, err
	}
	b := &build{job: job, replay: fold.NewReplay(pass), indexOf: map[*data.Shape]int{}}
	for _, p := range job.Projections {
		for _, table := range p.Fold.Tables {
			b.indexOf[table.Shape] = len(b.replacements)
			b.replacements = append(b.replacements, backend.Replacement{Table: table.Shape, Existing: s.Table(table.Shape.Name)})
			b.result.Tables = append(b.result.Tables, TableResult{Name: table.Shape.Name, Projection: p.Name})
		}
	}
	backend.NameScratch(b.replacements)
	return b, b.replay.ReportProgress(s.History(), s.Head, job.Progress)
}

// loader returns the sink that writes to the staged tables in tx.
func (b *build) loader(staged backend.Staged, tx backend.Tx) data.Sink {
	return func(change data.Change) error {
		i := b.indexOf[change.Table]
		b.result.Tables[i].Rows += change.RowsGained()
		change.Table = staged.Target(i)
		return tx.Write(change)
	}
}

// publish makes the staged rows the live ones, and records whose they are.
func (b *build) publish(s *catalog.Session, staged backend.Staged) error {
	if err := staged.Publish(s.Tx); err != nil {
		return err
	}
	b.result.Records = b.replay.Records()
	b.result.Head = s.Head
	return s.RecordBuilt(b.job.Projections)
}

// findOrphans looks for an application's rows whose foreign keys now lead nowhere.
func (b *build) findOrphans(s *catalog.Session) error {
	var names []string
	for _, r := range b.replacements {
		if r.Existing != nil || s.Head != 0 { // A new store has nothing that could be orphaned.
			names = append(names, r.Table.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	orphans, err := s.Tx.Orphans(names)
	b.result.Orphans = orphans
	return err
}
