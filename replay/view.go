package replay

import (
	"cmp"
	"context"
	"math"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/internal/table"
	"github.com/refold/refold/replay/internal/catalog"
)

// view is a transaction as its caller's reads see it. It is the table.Reader that a
// Snapshot and a Tx hide.
type view struct {
	store   *Store
	session *catalog.Session
	writer  *writer // nil in a read snapshot

	ended   bool
	cancels []context.CancelFunc // of the caller's own queries
}

func (v *view) snapshot() Snapshot { return Snapshot{link.Hide[table.Reader](v), v} }

// end also closes any rows that the caller left open.
func (v *view) end() {
	v.ended = true
	for _, cancel := range v.cancels {
		cancel()
	}
}

// head counts the records that the transaction has appended.
func (v *view) head() int64 {
	if v.writer != nil {
		return v.writer.position
	}
	return v.session.Head
}

func (v *view) Buffer(t *table.Table) table.Buffer {
	if v.writer == nil || v.ended || v.writer.failure != nil {
		return nil
	}
	return v.writer.live.pass.Overlay(t)
}

func (v *view) Flush(tables ...string) (backend.Querier, error) {
	if v.ended {
		return nil, backend.ErrEnded
	}
	for _, name := range tables {
		if err := v.checkReadable(name); err != nil {
			return nil, err
		}
	}
	if v.writer != nil {
		return v.session.Tx, v.writer.flush()
	}
	return v.session.Tx, nil
}

// checkReadable refuses a table that cannot be read. In a write transaction, where rows
// are read in order to decide, it also refuses one that is stale.
func (v *view) checkReadable(table string) error {
	if owner := v.store.schema.Owner(table); owner != nil && v.writer != nil {
		if status := v.writer.statuses[owner.Index]; status.State == catalog.Stale {
			return staleError(status)
		}
	}
	if status, unreadable := v.session.Unreadable(table); unreadable {
		return staleError(status)
	}
	return nil
}

// selectRecords calls yield with each record that a query picks, and with its size.
func (v *view) selectRecords(q history.Query, yield func(record capability.Record, bytes int) bool) error {
	if _, err := v.Flush(q.Listings()...); err != nil {
		return err
	}
	err := v.session.History().Select(q, func(r history.Record, bytes int) bool {
		record := capability.Record{Header: capability.Header(r.Header)}
		link.Put(&record, r.Parts)
		return yield(record, bytes)
	})
	return v.store.publicError(err)
}

func openQuery(q capability.Query) history.Query {
	opened := history.Query{
		After:      cmp.Or(q.After, history.Start),
		Through:    cmp.Or(q.Through, math.MaxInt64),
		Seqs:       q.Seqs,
		Kinds:      openKinds(q.Kinds),
		Descending: q.Descending,
		Limit:      q.Limit,
	}
	for _, match := range q.Where {
		opened.Where = append(opened.Where, link.Open(match))
	}
	return opened
}
