package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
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

	statuses catalog.Statuses // if stale tables are to be refused

	ended bool
	// These are for the caller's own queries.
	results []io.Closer
	cancels []context.CancelFunc
}

func (v *view) snapshot() Snapshot { return Snapshot{link.Hide[table.Reader](v), v} }

// end also closes any rows that the caller left open. A single row can be closed only by
// cancelling it, which could abort the transaction unless the connection is freed first.
func (v *view) end() {
	v.ended = true
	for _, result := range v.results {
		_ = result.Close()
	}
	if len(v.cancels) > 0 {
		_, _ = v.session.Tx.SQL()
	}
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

func (v *view) Locate(t *table.Table) *table.Table { return v.session.Locate(t) }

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

// checkReadable refuses a table that cannot be read. It also refuses one that is stale, if
// the policy says so or if its rows are read in order to decide on a write.
func (v *view) checkReadable(table string) (err error) {
	if owner := v.store.schema.Owner(table); owner != nil && owner.Deferred && v.writer != nil {
		const format = "table %s belongs to the deferred projection %s, so its rows lag, and a write must not depend on them; use Store.Read"
		return fmt.Errorf(format, table, owner.Name)
	}
	if v.statuses == nil && v.store.options.OnStale == RefuseStale {
		v.statuses, err = v.session.Statuses()
		if err != nil {
			return err
		}
	}
	if owner := v.store.schema.Owner(table); owner != nil && v.statuses != nil {
		if status := v.statuses[owner.Index]; status.State == catalog.Stale {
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
	q = q.Located(v.Locate)
	if len(q.Listings()) > 0 && v.session.Log != v.session.Tx {
		return errors.New("ListedIn needs the log and the table in one transaction; select the table's rows, and ask for their Seqs")
	}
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
		Kinds:      openAll[*history.Kind](q.Kinds),
		Descending: q.Descending,
		Limit:      q.Limit,
	}
	for _, match := range q.Where {
		opened.Where = append(opened.Where, link.Open(match))
	}
	return opened
}
