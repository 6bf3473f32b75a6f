package simulation_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/refold/refold/capability"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/typedtable"
)

// This file has the steps of a busy service: groups of appends with conditions, and a process manager.

// caller is one call of AppendUnless, and its answer.
type caller struct {
	events []event
	// unlessKey, if it is not empty, refuses them if that key has had a put since after.
	unlessKey string
	after     int64
	isBad     bool
	seq       int64
	err       error
}

func (w *world) newCaller() *caller {
	c := &caller{after: max(0, w.history.head()-w.random.Int64N(3)), isBad: w.oneIn(6)}
	for range 1 + w.random.IntN(2) {
		e := event{kind: pick(w, "put", "put", "old_put"), key: pick(w, "a", "b", "c"), n: 1 + w.random.Int64N(3)}
		e.text = fmt.Sprintf("secret-%d.", w.next())
		c.events = append(c.events, e)
	}
	if c.isBad {
		c.events = append(c.events, event{kind: "ping", key: venom})
	}
	if w.oneIn(2) {
		c.unlessKey = pick(w, "a", "b", "c")
	}
	return c
}

func (w *world) call(ctx context.Context, store *replay.Store, c *caller) {
	var conflicts []capability.Query
	if c.unlessKey != "" {
		conflicts = append(conflicts, capability.Query{After: c.after, Where: []capability.Match{w.item.Where(typedtable.Eq("k", c.unlessKey))}})
	}
	var records []capability.Record
	for _, e := range c.events {
		records = append(records, w.record(e))
	}
	c.seq, c.err = store.AppendUnless(ctx, conflicts, records...)
}

// hasConflict says whether the model's history, as it stands, refuses a caller.
func (w *world) hasConflict(b *build, c *caller) bool {
	picks := func(e event) bool { return e.kind == "put" && e.key == c.unlessKey }
	return slices.ContainsFunc(w.history.visible(b.design, c.after, w.history.head()), picks)
}

// appendTogether queues some callers behind a write, so that they form a group. The build may be killed, or lose its connections.
func (w *world) appendTogether(b *build) {
	if w.adopted {
		return
	}
	var callers, called []*caller
	for range 2 + w.random.IntN(6) {
		callers = append(callers, w.newCaller())
		w.note("build %d has a caller %+v", b.id, *callers[len(callers)-1])
	}
	disconnects := w.db.Postgres && w.oneIn(2)
	at := 1 + w.random.Int64N(30)
	w.folds = 3 * len(callers)
	defer func() { w.folds = 1 }()
	w.run(b, nil, func() error {
		var running sync.WaitGroup
		defer running.Wait()
		return b.store.Write(w.ctx, func(*replay.Tx) error {
			for _, c := range callers {
				queued := Waiting(w.ctx)
				running.Go(func() { w.call(queued, b.store, c) })
				<-queued.Asked
			}
			called = callers
			if disconnects && b.countdown.Load() <= 0 {
				w.note("  to lose the writer's connection at statement %d", at)
				b.meddle = w.disconnectWriter
				b.countdown.Store(3 + at)
			}
			return nil
		})
	}, func(err error, inDoubt *replay.Status) {
		if !disconnects {
			w.mustSucceed(err, inDoubt)
		}
		w.checkAnswers(b, called, inDoubt != nil || disconnects)
	})
}

// disconnectWriter ends the session that has this store's write lock, if any has.
func (w *world) disconnectWriter() {
	w.db.Exec(`SELECT pg_terminate_backend(pid, 5000) FROM pg_locks
		WHERE locktype = 'advisory' AND granted AND objid = current_schema()::regnamespace::oid`)
}

// readNew returns the records that the model has yet to hear of, as a build reads them.
func (w *world) readNew(b *build) (records []capability.Record) {
	Check(w.t, b.store.Read(w.ctx, func(s *replay.Snapshot) error {
		records = All(s.Records(capability.Query{After: w.history.head()}))
		return nil
	}))
	return records
}

// checkAnswers learns from history which callers won, and holds each one's answer to that.
func (w *world) checkAnswers(b *build, callers []*caller, mayFail bool) {
	for _, r := range w.readNew(b) {
		if r.Seq <= w.history.head() {
			continue // It is a later record of the last winner.
		}
		stored, _ := w.item.Of(r)
		i := slices.IndexFunc(callers, func(c *caller) bool { return c.events[0].text == stored.Text })
		if i < 0 || callers[i].isBad || w.hasConflict(b, callers[i]) {
			w.fail("record %v should not have been appended", r)
		}
		winner := callers[i]
		callers = slices.Delete(slices.Clone(callers), i, i+1)
		for _, e := range winner.events {
			e.seq = w.history.head() + 1
			w.history.events = append(w.history.events, e)
		}
		if winner.seq != w.history.head() && (!mayFail || !errors.Is(winner.err, replay.ErrUnknownOutcome)) {
			w.fail("history has the records of %+v, through %d", *winner, w.history.head())
		}
	}
	for _, c := range callers {
		_, isBad := errors.AsType[*capability.RecordError](c.err)
		isConflict := errors.Is(c.err, replay.ErrConflict)
		if c.err == nil || isBad && !c.isBad || isConflict && !w.hasConflict(b, c) || !isBad && !isConflict && !mayFail {
			w.fail("history lacks the records of %+v", *c)
		}
	}
}

// manage runs a process manager, which answers each del with one ping. It passes over the dels of one key, until it retries those.
func (w *world) manage(b *build) {
	const name = "manager"
	from, through := w.position(b, name), w.history.head()
	if w.adopted || through <= from {
		return
	}
	passed := func() (seqs []int64) {
		for _, p := range Must(b.store.Status(w.ctx)).PassedOver {
			seqs = append(seqs, p.Seq)
		}
		return seqs
	}
	owed, retries := passed(), from > 0 && w.oneIn(2)
	manager := replay.Subscription{Name: name, Query: capability.Query{Kinds: []*capability.Kind{w.del}, Through: through}}
	manager.Batch, manager.MaxFailures = pick(w, 0, 3), 2
	manager.Backoff = func(int) time.Duration { return 0 }
	manager.HandleInTx = func(_ context.Context, tx *replay.Tx, r capability.Record) error {
		_, err := tx.Append(w.record(event{kind: "ping", key: fmt.Sprint(r.Seq)}))
		if which, _ := w.label.Of(r); err == nil && which.Key == "c" && !retries {
			return errors.New("not this key")
		}
		return err
	}
	w.note("build %d manages from %d through %d (batch %d, retries %t)", b.id, from, through, manager.Batch, retries)
	w.folds = 4 * int(through-from+1) // A transaction that fails takes its catch-up with it.
	defer func() { w.folds = 1 }()
	w.run(b, nil, func() error {
		if retries {
			if _, err := b.store.Retry(w.ctx, name); err != nil {
				return err
			}
		}
		return b.store.Subscribe(w.ctx, manager)
	}, func(err error, inDoubt *replay.Status) {
		w.mustSucceed(err, inDoubt)
		for _, e := range w.history.visible(b.design, from, w.position(b, name)) {
			if e.kind == "del" {
				owed = append(owed, e.seq)
			}
		}
		settled := passed()
		Equal(w.t, retries && inDoubt == nil && len(settled) > 0, false)
		for _, r := range w.readNew(b) {
			which, _ := w.label.Of(r)
			w.history.events = append(w.history.events, event{seq: r.Seq, kind: r.Kind, key: which.Key})
			settled = append(settled, Must(strconv.ParseInt(which.Key, 10, 64)))
		}
		isSkipped := func(seq int64) bool { return slices.Contains(w.history.skipped, seq) }
		Equal(w.t, slices.DeleteFunc(slices.Sorted(slices.Values(settled)), isSkipped), slices.DeleteFunc(owed, isSkipped))
	})
}
