package live

import (
	"database/sql"
	"math"

	"github.com/jmoiron/sqlx"

	"context"
	"errors"
	"fmt"
	"io"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/table"
	"github.com/refold/refold/replay/internal/catalog"
	"github.com/refold/refold/replay/internal/plan"
)

// View is a transaction as its caller's reads see it. It is the table.Source that a replay.Snapshot hides.
type View struct {
	Session *catalog.Session
	// RefusesStale says that a typed read of a stale table fails.
	RefusesStale bool

	writer *Writer // nil in a read snapshot
	// public converts each error that goes straight to the caller's code.
	public func(error) error

	driverName string
	statuses   catalog.Statuses // if stale tables are to be refused

	ended bool
	// asOf is the least position of the projections whose tables have been read.
	asOf int64
	// These are for the caller's own queries.
	results []io.Closer
	cancels []context.CancelFunc
	sqlTx   *sql.Tx
}

// View returns the view of a snapshot. It must be ended.
func (t *Tables) View(session *catalog.Session, public func(error) error) *View {
	v := &View{Session: session, public: public, RefusesStale: t.Policy == plan.RefuseStale, asOf: math.MaxInt64}
	v.driverName = t.DB.Backend.Info().DriverName
	return v
}

// View returns the view of a write transaction, which must decide on no stale row. It must be ended.
func (w *Writer) View(public func(error) error) *View {
	v := w.tables.View(w.session, public)
	v.writer = w
	v.statuses = w.statuses
	return v
}

// Append appends a record in a write transaction, and returns its seq.
func (v *View) Append(record history.Record) (int64, error) {
	if v.ended {
		return 0, backend.ErrEnded
	}
	if !v.Session.Schema.History.IsOwn() {
		return 0, errAdopted
	}
	seq, err := v.writer.append(record)
	return seq, v.public(err)
}

// SQL returns the transaction for the caller's own statements.
func (v *View) SQL() sqlx.ExtContext { return plainSQL{v} }

// End also closes any rows that the caller left open. A single row can be closed only by
// cancelling it, which could abort the transaction unless the connection is freed first.
func (v *View) End() {
	v.ended = true
	for _, result := range v.results {
		_ = result.Close()
	}
	if len(v.cancels) > 0 {
		_, _ = v.Session.Tx.SQL()
	}
	for _, cancel := range v.cancels {
		cancel()
	}
}

// Head counts the records that the transaction has appended.
func (v *View) Head() int64 {
	if v.writer != nil {
		return v.writer.position
	}
	return v.Session.Head
}

// AsOf returns the last seq that is in all that has been read.
func (v *View) AsOf() int64 { return min(v.asOf, v.Head()) }

// Read is for table.Source.
func (v *View) Read(fn func(table.Reader) error) error { return fn(v) }

// Locate is for table.Reader.
func (v *View) Locate(t *table.Table) *table.Table { return v.Session.Locate(t) }

// Buffer is for table.Reader.
func (v *View) Buffer(t *table.Table) table.Buffer {
	if v.writer == nil || v.ended || v.writer.failure != nil {
		return nil
	}
	return v.writer.live.pass.Overlay(t)
}

// Flush is for table.Reader.
func (v *View) Flush(tables ...string) (backend.Querier, error) {
	if v.ended {
		return nil, backend.ErrEnded
	}
	for _, name := range tables {
		if err := v.checkReadable(name); err != nil {
			return nil, v.public(err)
		}
	}
	if v.writer != nil {
		return v.Session.Tx, v.public(v.writer.flush())
	}
	for _, name := range tables {
		if position, owned := v.Session.Positions().OfTable(name); owned {
			v.asOf = min(v.asOf, position.Seq)
		}
	}
	return v.Session.Tx, nil
}

// checkReadable refuses a table that cannot be read. It also refuses one that is stale, if
// the policy says so or if its rows are read in order to decide on a write.
func (v *View) checkReadable(table string) (err error) {
	if owner := v.Session.Schema.Owner(table); owner != nil && owner.Deferred && v.writer != nil {
		const format = "table %s belongs to the deferred projection %s, so its rows lag, and a write must not depend on them; use Store.Read"
		return fmt.Errorf(format, table, owner.Name)
	}
	if v.statuses == nil && v.RefusesStale {
		v.statuses, err = v.Session.Statuses()
		if err != nil {
			return err
		}
	}
	if owner := v.Session.Schema.Owner(table); owner != nil && v.statuses != nil {
		if status := v.statuses[owner.Index]; status.State == catalog.Stale {
			return &catalog.UnusableError{Status: status}
		}
	}
	if status, unreadable := v.Session.Unreadable(table); unreadable {
		return &catalog.UnusableError{Status: status}
	}
	return nil
}

// Select calls yield with each record that a query picks, and with its size.
func (v *View) Select(q history.Query, yield func(record history.Record, bytes int) bool) error {
	q = q.Located(v.Locate)
	if len(q.Listings()) > 0 && v.Session.Log != v.Session.Tx {
		return errors.New("ListedIn needs the log and the table in one transaction; select the table's rows, and ask for their Seqs")
	}
	if _, err := v.Flush(q.Listings()...); err != nil {
		return err
	}
	return v.public(v.Session.History().Select(q, yield))
}
