package replay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/pipeline"
	"github.com/refold/refold/internal/spill"
)

// RebuildOptions says what to rebuild, and how. The zero value rebuilds every
// projection in one transaction.
type RebuildOptions struct {
	// Only names the projections to rebuild.
	Only []string
	// IfStale leaves those that are [Current], and refuses one that is [Superseded].
	IfStale bool
	// DryRun replays and reports, and then rolls back.
	DryRun bool
	// Online builds beside the live tables while writers go on, and then switches
	// in one short transaction. It takes longer, and room for both sets of tables.
	Online bool
	// Skip leaves these records out of every replay and read from now on, and Unskip
	// puts them back. History keeps them. The change makes every projection stale,
	// and stands even if the rebuild then fails, unless it is a dry run.
	Skip, Unskip []int64
}

// Report describes a rebuild.
type Report struct {
	// Records is how many records were read, and Head the last seq.
	Records int64   `json:"records"`
	Head    int64   `json:"head"`
	Seconds float64 `json:"seconds"`
	// Tables is those that were rebuilt.
	Tables []TableReport `json:"tables"`
	// Orphans is an application's rows whose foreign keys now lead nowhere.
	Orphans []Orphans `json:"orphans"`
	// WALKept is set if a reader kept SQLite's write-ahead log from being truncated.
	WALKept bool `json:"wal_kept"`
}

// TableReport is a table, and the rows that a replay gives it.
type TableReport struct {
	Name       string `json:"name"`
	Projection string `json:"projection"`
	Rows       int64  `json:"rows"`
}

// Orphans counts the rows of an application's Table that refer to no row of Parent.
type Orphans struct {
	Table  string `json:"table"`
	Parent string `json:"parent"`
	Rows   int64  `json:"rows"`
}

// Rebuild replays history into the projections' tables. Whatever stops it, readers
// see all the old rows or all the new. A bad record stops it with a
// [*capability.RecordError]. Unless IfStale is set it also takes a projection back
// from a build that superseded this one.
func (s *Store) Rebuild(ctx context.Context, options RebuildOptions) (Report, error) {
	chosen, err := s.only(options.Only)
	if err != nil {
		return Report{}, err
	}
	if options.DryRun && options.Online {
		return Report{}, errors.New("a dry run rolls one transaction back, so it cannot be online; compare instead, which blocks no writer")
	}
	if options.IfStale {
		return s.rebuild(ctx, chosen, options, Stale, Behind)
	}
	return s.rebuild(ctx, chosen, options, Stale, Behind, Current, Superseded)
}

var errDryRun = errors.New("dry run")

// rebuild rebuilds those of the candidates that are in one of these states once it
// has the rebuild lock, so that processes which wait for it use each other's work.
func (s *Store) rebuild(ctx context.Context, candidates []*declared, options RebuildOptions, states ...State) (Report, error) {
	start := time.Now()
	release, err := s.lockRebuild(ctx)
	if err != nil {
		return Report{}, err
	}
	defer release()
	if !options.DryRun {
		if err := s.prepare(ctx, options); err != nil {
			return Report{}, err
		}
	}
	var b *build
	err = s.examine(ctx, backend.Bulk, func(t *session) error {
		chosen, err := t.choose(candidates, options, states)
		if err == nil && options.Online && len(chosen) > 0 {
			b, err = t.stage(chosen, true)
		} else if err == nil {
			b, err = t.rebuildHere(chosen)
		}
		if err == nil && options.DryRun {
			return errDryRun
		}
		return err
	})
	if err == nil && b.online {
		err = s.finishOnline(ctx, b)
	}
	if err != nil && !errors.Is(err, errDryRun) {
		return Report{}, err
	}
	if len(b.stages) > 0 {
		b.report.WALKept = s.db.Shrink(ctx)
		s.options.Logger.Info("rebuilt", "history", s.schema.Name, "tables", len(b.stages), "records", b.report.Records, "dry_run", options.DryRun, "took", time.Since(start))
	}
	for _, o := range b.report.Orphans {
		s.options.Logger.Warn("orphaned rows", "table", o.Table, "parent", o.Parent, "rows", o.Rows)
	}
	b.report.Seconds = time.Since(start).Seconds()
	return b.report, nil
}

func (s *Store) lockRebuild(ctx context.Context) (release func(), err error) {
	if err := s.writable(); err != nil {
		return nil, err
	}
	return s.db.LockRebuild(ctx)
}

// prepare commits what stands whether or not the rebuild succeeds.
func (s *Store) prepare(ctx context.Context, options RebuildOptions) error {
	if err := s.clearScratch(ctx); err != nil || len(options.Skip)+len(options.Unskip) == 0 {
		return err
	}
	return s.transact(ctx, backend.Write, func(t *session) error { return t.skip(options.Skip, options.Unskip) })
}

func (t *session) choose(candidates []*declared, options RebuildOptions, wanted []State) (chosen []*declared, err error) {
	if options.DryRun {
		if err := t.skip(options.Skip, options.Unskip); err != nil {
			return nil, err
		}
	}
	states, err := t.states()
	if err != nil {
		return nil, err
	}
	for _, p := range candidates {
		if state := states[p.index].State; slices.Contains(wanted, state) {
			chosen = append(chosen, p)
		} else if state == Superseded {
			return nil, &StaleError{detached(states)[p.index]}
		}
	}
	return chosen, t.evolve()
}

// rebuildHere rebuilds projections within t.
func (t *session) rebuildHere(chosen []*declared) (*build, error) {
	b, err := t.stage(chosen, false)
	if err != nil || len(chosen) == 0 {
		return b, err
	}
	err = t.beside(t.ctx, func(reader *session) error {
		if reader.head != t.head {
			return fmt.Errorf("the rebuild's reader is at record %d, and its writer at %d; nothing was changed, so run it again", reader.head, t.head)
		}
		return pipeline.WriteBehind(b.loadInto(t.tx), func(sink data.Sink) error {
			return spill.InOrder(t.ctx, sink, func(sink data.Sink) error { return b.finish(reader, sink) })
		})
	})
	if err == nil {
		err = b.publish(t)
	}
	if err == nil {
		err = b.findOrphans(t)
	}
	return b, err
}
