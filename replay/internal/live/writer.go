package live

import (
	"errors"
	"fmt"
	"math"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/fold"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/replay/internal/catalog"
	"github.com/refold/refold/replay/internal/plan"
)

// Writer is a write transaction that keeps the live tables in step with history.
type Writer struct {
	tables   *Tables
	session  *catalog.Session
	statuses catalog.Statuses
	// fresh is the projections that it keeps in step: for an append, the inline ones that are not stale.
	fresh []*catalog.Projection
	// touched says, for each of the schema's projections, whether its rows have changed.
	touched []bool
	// position is the last seq that the fresh projections have been given.
	position int64
	appended int64 // how many records
	// positionInDoubt says that the caller may have rolled back to a savepoint.
	positionInDoubt bool

	live    *livePass
	failure error // after which only a rollback is safe
}

// newWriter returns a writer that folds the members of a step.
func (t *Tables) newWriter(session *catalog.Session, statuses catalog.Statuses, step plan.Step) (*Writer, error) {
	if err := session.Health().CheckKindsKnown(); err != nil {
		return nil, err
	}
	w := &Writer{tables: t, session: session, statuses: statuses, touched: make([]bool, len(statuses)), position: session.Head}
	w.fresh = step.Projections(session.Schema)
	return w, session.Evolve()
}

// Session returns the transaction.
func (w *Writer) Session() *catalog.Session { return w.session }

// Appended returns how many records have been appended.
func (w *Writer) Appended() int64 { return w.appended }

// writeRows is the sink of a writer's passes.
func (w *Writer) writeRows(change data.Change) error {
	w.touched[w.session.Schema.Owner(change.Table.Name).Index] = true
	return w.session.Tx.Write(change)
}

// catchUp gives the projections that are behind their missing records.
func (w *Writer) catchUp() error {
	pass, err := w.tables.passOfLaggards(w.session, w.statuses, w.fresh)
	if err != nil {
		return err
	}
	if pass == nil {
		return nil
	}
	for run := fold.NewCatchUp(pass, new(fold.PageSize)); run.Position() < w.session.Head; {
		if err := run.FoldPages(w.session.Ctx, w.session.History(), w.session.Head); err != nil {
			return err
		}
		if err := pass.Drain(w.writeRows); err != nil {
			return err
		}
	}
	return nil
}

// rereadPosition finds out how many appended records are left, if that is in doubt. The
// overlays were drained before the caller's statement, so they hold nothing to undo.
func (w *Writer) rereadPosition() {
	if w.positionInDoubt && w.failure == nil {
		w.positionInDoubt = false
		w.position, w.failure = w.session.RereadLatest()
	}
}

// chooseSeq returns the seq that a new record takes. That is never one on the skip list,
// where a seq with no record may be because of a stray row.
func (w *Writer) chooseSeq(record history.Header) (int64, error) {
	refuse := func(format string, seq int64) (int64, error) {
		return 0, &history.RecordError{Seq: record.Seq, Kind: record.Kind, Err: fmt.Errorf(format, seq)}
	}
	if record.Seq != 0 && record.Seq <= w.position {
		return refuse("its seq must be above the head, %d", w.position)
	}
	if record.Seq != 0 && w.session.SkipList().Has(record.Seq) {
		return refuse("seq %d is on the skip list; give it another", record.Seq)
	}
	if record.Seq != 0 {
		return record.Seq, nil
	}
	for seq := w.position; seq < math.MaxInt64; seq++ {
		if !w.session.SkipList().Has(seq + 1) {
			return seq + 1, nil
		}
	}
	return 0, errors.New("history has used the highest seq that there is")
}

// stage gives a record its seq, buffers its rows, and makes it the one in flight. It returns the header as that
// is stored. A record that does not fit its kind is refused before anything has changed.
func (w *Writer) stage(record history.Record, wanted []bool) (_ history.Header, err error) {
	record.Header.Seq, err = w.chooseSeq(record.Header)
	if err != nil {
		return history.Header{}, err
	}
	if err := w.live.appender.Add(record, wanted, w.live.pass.Record()); err != nil {
		return history.Header{}, err
	}
	w.position = record.Header.Seq
	w.appended++
	return record.Header, nil
}

// append adds a record to an own history, folds it, and returns its seq. Any failure once it has
// been staged spoils the transaction.
func (w *Writer) append(record history.Record) (int64, error) {
	w.rereadPosition()
	if w.failure == nil {
		w.failure = w.session.Ctx.Err()
	}
	if w.failure != nil {
		return 0, w.failure
	}
	header, err := w.stage(record, w.live.pass.Inputs())
	if err != nil {
		return 0, err
	}
	w.session.Appended(header)
	err = w.live.pass.Apply(w.writeRows)
	if err == nil {
		err = w.live.appender.DrainFull(w.session.Tx.Write)
	}
	if err != nil {
		w.failure = w.session.Schema.BlameDuplicate(err)
		return 0, w.failure
	}
	return header.Seq, nil
}

// flush writes all that is buffered.
func (w *Writer) flush() error {
	if w.failure == nil && w.live.appender != nil {
		w.failure = w.session.Schema.BlameDuplicate(w.live.appender.Drain(w.session.Tx.Write))
	}
	if w.failure == nil {
		w.failure = w.session.Schema.BlameDuplicate(w.live.pass.Drain(w.writeRows))
	}
	return w.failure
}

// advance flushes, and moves the positions to where the rows are.
func (w *Writer) advance() error {
	w.rereadPosition()
	if err := w.flush(); err != nil {
		return err
	}
	moves, err := w.session.Positions().MovesTo(catalog.Parts(w.fresh...), w.position)
	if err != nil {
		return err
	}
	return w.session.Positions().Advance(moves, w.touched)
}

// finish leaves the pass for the next transaction, once all is written.
func (w *Writer) finish() error {
	if err := w.advance(); err != nil {
		return err
	}
	w.tables.idlePass.Store(w.live)
	return nil
}
