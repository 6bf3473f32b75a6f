package replay

import (
	"cmp"
	"context"
	"iter"
	"math"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/internal/table"
	"github.com/refold/refold/replay/internal/catalog"
	"github.com/refold/refold/replay/internal/live"
	"github.com/refold/refold/typedtable"
)

type readerBox = link.Box[table.Source]

// Snapshot is one consistent state of the store. It is a typedtable.Reader.
type Snapshot struct {
	readerBox
	store *Store
	view  *live.View
}

// Read runs fn on a snapshot. In WAL mode and on PostgreSQL it neither waits for
// writers nor blocks them.
func (s *Store) Read(ctx context.Context, fn func(*Snapshot) error) error {
	return s.transact(ctx, backend.Snapshot, func(session *catalog.Session) error {
		v := s.tables.View(session, s.publicError)
		defer v.End()
		return fn(new(s.newSnapshot(v)))
	})
}

// Latest returns a reader for single reads, as in orders.Get(store.Latest(ctx), id). Each call of a
// table's Get or Select sees a snapshot of its own, which on PostgreSQL takes one round trip.
func (s *Store) Latest(ctx context.Context) typedtable.Reader {
	return link.Hide(s.tables.Latest(ctx, s.publicError))
}

func (s *Store) newSnapshot(v *live.View) Snapshot { return Snapshot{link.Hide[table.Source](v), s, v} }

// Head returns the seq of the latest record, or 0 if there is none.
func (s *Snapshot) Head() int64 { return s.view.Head() }

// AsOf returns the seq through which all that has been read so far is up to date. It is the head,
// unless a table was read whose projection lags, as a deferred one does, or any may in a rolling
// deploy. It knows nothing of plain SQL. Ask for it after the last read.
func (s *Snapshot) AsOf() int64 { return s.view.AsOf() }

// Now returns the store's clock, as a record appended now would hold it.
func (s *Snapshot) Now() time.Time { return s.store.now() }

// Skipped returns the seqs that reads pass over, because an operator said so.
func (s *Snapshot) Skipped() []int64 { return s.view.Session.SkipList().Seqs() }

// Records returns the records that q picks, with all their capabilities. It passes
// over skipped records, and kinds that only another program declares. An error
// ends the sequence.
func (s *Snapshot) Records(q capability.Query) iter.Seq2[capability.Record, error] {
	query := openQuery(q)
	query.Through = min(query.Through, s.Head()) // Records that a Tx appends later are left out.
	return func(yield func(capability.Record, error) bool) {
		err := s.view.Select(query, func(r history.Record, _ int) bool { return yield(publicRecord(r), nil) })
		if err != nil {
			yield(capability.Record{}, err)
		}
	}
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
	if _, err := s.view.Flush(); err != nil {
		return nil, err
	}
	var present []string
	for _, kind := range s.view.Session.Kinds() {
		found, err := s.view.Session.History().HasKind(kind)
		if err != nil {
			return nil, err
		}
		if found {
			present = append(present, kind)
		}
	}
	return present, nil
}

// TableName returns the name by which plain SQL reaches this build's rows of a projection's
// table. That is the declared name, unless [Options].SideBySide is set and a later build has
// taken it. Ask in each transaction, since an upgrade may come between two.
func (s *Snapshot) TableName(declared string) string { return s.view.Session.TableName(declared) }

// SQL returns the snapshot for plain statements, as in sqlx.SelectContext. They
// are passed on untouched, so they use the database's own placeholders.
func (s *Snapshot) SQL() sqlx.QueryerContext { return s.view.SQL() }

func openQuery(q capability.Query) history.Query {
	opened := history.Query{
		After:      cmp.Or(q.After, history.Start),
		Through:    cmp.Or(q.Through, math.MaxInt64),
		Seqs:       q.Seqs,
		Kinds:      openAll[*history.Kind](q.Kinds),
		Descending: q.Descending,
		Limit:      q.Limit,
	}
	for _, match := range q.Where {
		opened.Where = append(opened.Where, link.Open(match))
	}
	return opened
}

func openRecord(r capability.Record) history.Record {
	return history.Record{Header: history.Header(r.Header), Parts: link.Open(r)}
}

func publicRecord(r history.Record) capability.Record {
	record := capability.Record{Header: capability.Header(r.Header)}
	link.Put(&record, r.Parts)
	return record
}
