package replay

import (
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/link"
)

type readerBox = link.Box[link.Reader]

// Snapshot is one consistent state of the store. It is a typedtable.Reader.
type Snapshot struct {
	readerBox
	view *view
}

// Read runs fn on a snapshot. In WAL mode and on PostgreSQL it neither waits for
// writers nor blocks them.
func (s *Store) Read(ctx context.Context, fn func(*Snapshot) error) error {
	return s.transact(ctx, backend.Snapshot, func(t *session) error {
		v := &view{session: t}
		defer v.end()
		return fn(v.snapshot())
	})
}

// Head returns the seq of the latest record, or 0 if there is none.
func (s *Snapshot) Head() int64 { return s.view.head }

// Now returns the store's clock, as a record appended now would hold it.
func (s *Snapshot) Now() time.Time { return s.view.options.Now().UTC().Truncate(time.Microsecond) }

// Skipped returns the seqs that reads pass over, because an operator said so.
func (s *Snapshot) Skipped() []int64 { return slices.Clone(s.view.catalog.Skipped) }

// Records returns the records that q picks, with all their capabilities. It passes
// over skipped records, and kinds that only another program declares. An error
// ends the sequence.
func (s *Snapshot) Records(q capability.Query) iter.Seq2[capability.Record, error] {
	return s.view.history.Records(s.view, &s.view.stored, link.Span{After: link.Start, Through: s.view.head}, q, new(int))
}

// Record returns the record at seq, and whether there is one.
func (s *Snapshot) Record(seq int64) (capability.Record, bool, error) {
	for r, err := range s.Records(capability.Query{Seqs: []int64{seq}, Limit: 1}) {
		return r, err == nil, err
	}
	return capability.Record{}, false, nil
}

// Kinds returns the catalogued kinds of which history has a record, whichever
// program declared them. An adopted log catalogues none.
func (s *Snapshot) Kinds() ([]string, error) {
	var present []string
	for _, kind := range slices.Sorted(maps.Keys(s.view.catalog.Kinds)) {
		q, err := s.view.Flushed("")
		if err != nil {
			return nil, err
		}
		if row, err := backend.First(q.Query("SELECT 1 FROM "+backend.Quote(s.view.layout.Header)+" WHERE kind = $1 LIMIT 1", data.Text(kind))); err != nil {
			return nil, err
		} else if row != nil {
			present = append(present, kind)
		}
	}
	return present, nil
}

// SQL returns the snapshot for plain statements, as in sqlx.SelectContext. They
// are passed on untouched, so they use the database's own placeholders.
func (s *Snapshot) SQL() sqlx.QueryerContext { return plainSQL{s.view} }

// view is a session as its caller's reads see it. It is the link.Reader of a
// Snapshot and of a Tx.
type view struct {
	*session
	live    *live // nil in a read snapshot
	ended   bool
	cancels []context.CancelFunc // of the caller's own queries
}

func (v *view) snapshot() *Snapshot { return &Snapshot{link.Hide[link.Reader](v), v} }

// end also closes any rows that the caller left open.
func (v *view) end() {
	v.ended = true
	for _, cancel := range v.cancels {
		cancel()
	}
}

func (v *view) Buffered(table link.Table) link.Overlay {
	if v.live == nil || v.ended || v.live.failure != nil {
		return nil
	}
	for _, f := range v.live.folds {
		if i := slices.Index(f.Tables, table); i >= 0 {
			return f.Overlays[i]
		}
	}
	return nil
}

func (v *view) Flushed(table string) (backend.Querier, error) {
	if v.ended {
		return nil, backend.ErrEnded
	}
	if owner := v.owners[table]; owner != nil {
		status := v.verdicts[owner.index]
		if v.live != nil && v.live.states[owner.index].State == Stale {
			return nil, &StaleError{v.live.states[owner.index]}
		} else if status.Reason = v.unreadable[table]; status.Reason != "" {
			return nil, &StaleError{status}
		}
	}
	if v.live != nil {
		return v.tx, v.live.flush()
	}
	return v.tx, nil
}
