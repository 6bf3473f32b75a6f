package compare

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/fold"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/spill"
	"github.com/refold/refold/internal/table"
	"github.com/refold/refold/replay/internal/worker"
)

// workerSource is the source that sends the records to another program, and takes its writes.
type workerSource struct{ *comparer }

// heldRows is the last write to each key of a table, until the worker has reached its stop.
type heldRows struct {
	table  *Table
	writes *spill.Set // nil after that
}

func (s workerSource) expect(tables []*Table, through int64) error {
	memory := spill.NewBudget(s.MemoryBudget)
	defer memory.Close()
	held := map[*table.Table]*heldRows{}
	heldAt := map[int64][]*heldRows{through: nil}
	for _, t := range tables {
		t.later = map[string]bool{}
		held[t.Table] = &heldRows{table: t, writes: memory.NewSet()}
		heldAt[t.Stop] = append(heldAt[t.Stop], held[t.Table])
	}
	take := func(w worker.Write) error {
		if held[w.Table] == nil { // One worker serves the tables that are not being compared, too.
			return nil
		}
		return cmp.Or(held[w.Table].take(w), memory.Err())
	}
	return s.run(take, func(input *worker.Input) error {
		replay, err := s.newReplay(input.Send, through)
		if err != nil {
			return err
		}
		for _, stop := range slices.Sorted(maps.Keys(heldAt)) {
			if _, err := replay.Run(s.session.Ctx, s.session.History(), stop, fold.Limit{}, nil); err != nil {
				return err
			}
			input.Flush(func() error { return cmp.Or(releaseAll(heldAt[stop]), memory.Err()) })
		}
		s.noteRead(replay)
		return nil
	})
}

func (h *heldRows) take(w worker.Write) error {
	switch {
	case h.writes == nil:
		h.table.later[w.Key()] = true
	case w.Seq > h.table.Stop:
		const format = "%w: it gave a write to %s the seq %d, before it had answered the flush that comes ahead of any such record"
		return fmt.Errorf(format, worker.ErrFailed, h.table.Shape.Name, w.Seq)
	default:
		h.writes.Put(spill.Entry{Key: w.Packed[:w.KeyLen], Row: w.Packed, Origin: data.Origin{Seq: w.Seq}, Removed: w.Removes})
	}
	return nil
}

func releaseAll(all []*heldRows) error {
	for _, h := range all {
		if err := h.release(); err != nil {
			return err
		}
	}
	return nil
}

// release gives the table's diff its rows, and the keys that were removed.
func (h *heldRows) release() error {
	for e := range h.writes.All {
		if err := h.table.expect(e); err != nil {
			return err
		}
	}
	h.writes.Close()
	h.writes = nil
	return nil
}

// trace has nothing more to ask, since each write came with its record.
func (workerSource) trace(tables []*Table) error {
	for _, t := range tables {
		if len(t.wrong) == 0 {
			continue
		}
		keys, err := t.restate(slices.Collect(maps.Keys(t.later)))
		if err != nil {
			return err
		}
		for _, key := range keys {
			t.noteLaterWrite(key)
		}
	}
	return nil
}

// watch flushes after every record, so that each write is known to be that record's.
func (s workerSource) watch(w *watcher, through int64) error {
	var writes []worker.Write // since the last answer
	take := func(write worker.Write) error {
		if write.Table == w.table.Table {
			writes = append(writes, write)
		}
		return nil
	}
	passOn := func(by history.Header) error {
		for _, write := range writes {
			w.hold(by, write.Packed[:write.KeyLen], write.Row())
		}
		writes = writes[:0]
		return w.err
	}
	err := s.run(take, func(input *worker.Input) error {
		send := func(record worker.Record) error {
			err := input.Send(record)
			input.Flush(func() error { return passOn(record.Header) })
			return err
		}
		replay, err := s.newReplay(send, through)
		if err != nil {
			return err
		}
		_, err = replay.Run(s.session.Ctx, s.session.History(), through, fold.Limit{}, nil)
		if replay.Records() == 0 { // Even so, a worker must show that it is one.
			input.Flush(func() error { return nil })
		}
		return err
	})
	return cmp.Or(err, w.finish())
}

// projections returns all that the worker serves.
func (s workerSource) projections() (served []*fold.Projection) {
	for _, p := range s.session.Schema.Audits {
		if p.Supplier() == table.Worker {
			served = append(served, p.Fold)
		}
	}
	return served
}

func (s workerSource) run(take func(worker.Write) error, feed func(*worker.Input) error) error {
	if s.Worker.Line == "" {
		return errors.New("a projection has worker = True, and no worker was named; give its command as --worker COMMAND")
	}
	job := worker.Job{Command: s.Worker, Take: take}
	for _, p := range s.projections() {
		job.Tables = append(job.Tables, p.Tables...)
	}
	return worker.Run(s.session.Ctx, job, feed)
}

// newReplay returns a replay whose one handler sends each record that the worker is to get.
func (s workerSource) newReplay(send func(worker.Record) error, through int64) (*fold.Replay, error) {
	served := s.projections()[0] // They all have the same kinds, and the same input.
	sender := &fold.Projection{Name: served.Name, Kinds: served.Kinds, Inputs: served.Inputs}
	sender.Start = func(scope *fold.Scope) ([]fold.Handler, error) {
		event := sender.Inputs[0]
		slot, _ := scope.Slot(event)
		record, names := scope.Record, event.Table.Shape.Names()[1:] // The first is the seq.
		handler := func() error {
			return send(worker.Record{Header: record.Header, Names: names, Values: record.Values[slot], Means: record.Means[slot]})
		}
		return slices.Repeat([]fold.Handler{handler}, len(sender.Kinds)), nil
	}
	pass, err := fold.NewPass(fold.Config{Layout: s.session.Schema.Layout, Shares: []fold.Share{fold.Whole(sender)}, Ground: fold.Nothing{}})
	if err != nil {
		return nil, err
	}
	replay := fold.NewReplay(pass)
	return replay, replay.ReportProgress(s.session.History(), through, s.meter.StepAnd(s.Progress))
}
