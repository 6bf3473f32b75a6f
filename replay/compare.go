package replay

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/observe"
	"github.com/refold/refold/replay/internal/catalog"
	"github.com/refold/refold/replay/internal/compare"
	"github.com/refold/refold/replay/internal/worker"
)

// CompareOptions says what to compare. The zero value compares every projection.
type CompareOptions struct {
	// Only names the projections to compare. A table's name stands for its projection.
	Only []string
	// MaxDiffs is the most differences to keep for a table; all are counted. Zero
	// is 20, and a negative value keeps none.
	MaxDiffs int
	// Patch, if set, is given the SQL that would repair a schema file's external tables, as one
	// transaction. It changes exactly the rows that it lists or, if it fails, nothing. It passes over
	// a row that has changed since the comparison.
	Patch io.Writer
	// AcceptTriggers names triggers that the patch may fire even though they change other rows.
	AcceptTriggers []string
	// MaxLag, if set, is the most records that a table may be behind the head. One that is further
	// behind, or whose checkpoint is missing or past the head, has the problem [Lagging].
	MaxLag *int64
}

// Compare replays one snapshot of history, strictly and in full, and compares the
// result with the stored tables. It writes nothing to the store, and works on a
// read-only one. With newer code than made the rows, it previews an upgrade.
// An external table's rows may instead come from a query, a worker or a copy.
//
// Expected rows wait in temporary files, as does state past [Options.MemoryBudget].
// A record that cannot be read or folded is a [*capability.RecordError].
func (s *Store) Compare(ctx context.Context, options CompareOptions) (Comparison, error) {
	options.Only = s.schema.Owners(options.Only)
	chosen, err := s.schema.Only(options.Only)
	if err != nil {
		return Comparison{}, err
	}
	if options.Patch != nil && len(s.schema.OnlyAudits(options.Only)) == 0 {
		return Comparison{}, errors.New("a patch is for external tables, and none is being compared; a rebuild repairs refold's own")
	}
	if s.copy != nil && len(s.schema.OnlyAudits(options.Only)) == 0 {
		return Comparison{}, errors.New("only external tables are compared with a copy, and none was chosen")
	}
	if s.copy != nil {
		chosen = nil
	}
	return s.compare(ctx, chosen, options)
}

func (s *Store) compare(ctx context.Context, chosen []*catalog.Projection, options CompareOptions) (Comparison, error) {
	c := &comparisonWriter{maxDiffs: max(0, cmp.Or(options.MaxDiffs, 20)), maxLag: options.MaxLag}
	request := compare.Request{Audits: s.schema.OnlyAudits(options.Only), Patch: options.Patch, AcceptedTriggers: options.AcceptTriggers}
	request.MaxDiffs = c.maxDiffs
	request.MaxStrays = max(1, request.MaxDiffs)
	request.Report = c.addTable
	var found compare.Result
	ctx, end := s.db.Observer.Start(ctx, observe.Compare)
	err := s.readForComparison(ctx, request, func(session *catalog.Session, request compare.Request) (err error) {
		request.Projections = session.LocateAll(chosen)
		if err := c.begin(session, request, s.databaseWarnings()); err != nil {
			return err
		}
		request.Warnings = c.result.Warnings
		found, err = compare.Run(session, request)
		return err
	})
	end(observe.Outcome{Err: err, Records: found.Records})
	if err != nil {
		return Comparison{}, err
	}
	c.conclude(found)
	for _, t := range c.result.Tables {
		s.db.Observer.Compared(ctx, t.Name, t.Missing+t.Extra+t.Changed)
	}
	return c.result, nil
}

// readForComparison runs fn in a snapshot, with a request that has the store's part filled in. The other databases
// get their snapshots first, so that the log has every record that they reflect.
func (s *Store) readForComparison(ctx context.Context, request compare.Request, fn func(*catalog.Session, compare.Request) error) (err error) {
	request.Settings = s.rebuilder.Settings
	request.Worker = worker.Command{Line: s.options.Worker, Patience: cmp.Or(s.options.Timeout, defaultTimeout)}
	if s.copy != nil {
		request.Copy, err = snapshotNow(ctx, s.copy)
		if err != nil {
			return err
		}
		defer request.Copy.Rollback()
	}
	if s.owners != nil {
		request.Owners, err = snapshotNow(ctx, s.owners)
		if err != nil {
			return err
		}
		defer request.Owners.Rollback()
	}
	return s.transactUncached(ctx, backend.Snapshot, func(session *catalog.Session) error { return fn(session, request) })
}

func snapshotNow(ctx context.Context, db backend.DB) (backend.Tx, error) {
	tx, err := db.Begin(ctx, backend.Snapshot)
	if err != nil {
		return nil, err
	}
	// A server takes the snapshot at the first query.
	if _, err := tx.Sources(); err != nil {
		tx.Rollback()
		return nil, err
	}
	return tx, nil
}

func (s *Store) databaseWarnings() (warnings []string) {
	for _, db := range []backend.DB{s.db.Backend, s.owners, s.copy} {
		if db != nil {
			warnings = append(warnings, db.Warnings()...)
		}
	}
	return warnings
}
