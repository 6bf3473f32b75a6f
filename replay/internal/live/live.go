package live

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/observe"
	"github.com/refold/refold/replay/internal/catalog"
	"github.com/refold/refold/replay/internal/plan"
	"github.com/refold/refold/replay/internal/rebuild"
)

// Tables keeps a store's live tables in step with its history. It is safe for concurrent use.
type Tables struct {
	DB        *catalog.Database
	Rebuilder rebuild.Rebuilder
	Policy    plan.Policy

	appends  appendQueue
	idlePass atomic.Pointer[livePass] // left by the last write transaction
	recent   atomic.Pointer[recentTrouble]
}

// NewTables returns the tables of a database that has just been opened.
func NewTables(rebuilder rebuild.Rebuilder, policy plan.Policy) *Tables {
	return &Tables{DB: rebuilder.DB, Rebuilder: rebuilder, Policy: policy, appends: appendQueue{lead: make(chan struct{}, 1)}}
}

// unready ends a write transaction before its caller's code has run, since some projections need
// work that takes transactions of its own.
type unready struct{ cause error }

func (u *unready) Error() string { return u.cause.Error() }

// Write runs fn in a write transaction, in which the inline projections are at the head.
func (t *Tables) Write(ctx context.Context, fn func(*Writer) error) error {
	const maxAttempts = 3
	for attempt := 1; ; attempt++ {
		err := t.transact(ctx, func(session *catalog.Session) error { return t.write(session, fn) })
		obstacle, isUnready := errors.AsType[*unready](err)
		if !isUnready {
			return err
		}
		if attempt == maxAttempts {
			return obstacle.cause
		}
		ctx = backend.HavingWaited(ctx, 0) // Each of the transactions that follow has a timeout of its own.
		if err := t.ready(ctx); err != nil {
			return err
		}
	}
}

func (t *Tables) write(session *catalog.Session, fn func(*Writer) error) error {
	if !session.Catalogued() && session.Schema.History.IsOwn() {
		if err := t.Rebuilder.Create(session); err != nil {
			return err
		}
	}
	facts, err := plan.Gather(t.DB, session)
	if err != nil {
		return err
	}
	decided := plan.Decide(facts, plan.Request{Cause: plan.Write, Policy: t.Policy})
	if decided.Refusal != nil {
		return decided.Refusal
	}
	step := decided.Steps[0]
	if step.Action != plan.Fold {
		return &unready{cause: &catalog.UnusableError{Status: *step.Members[0].Status}}
	}
	w, err := t.newWriter(session, facts.Statuses, step)
	if err != nil {
		return err
	}
	if err := w.catchUp(); err != nil {
		// A catcher keeps the records before a bad one, and has the status show where it stopped.
		if _, isBad := errors.AsType[*history.RecordError](session.Schema.BlameDuplicate(err)); isBad {
			return &unready{cause: session.Schema.BlameDuplicate(err)}
		}
		return err
	}
	if err := w.takeLivePass(); err != nil {
		return err
	}
	if err := fn(w); err != nil {
		return err
	}
	return w.finish()
}

// ready brings the inline projections to the head.
func (t *Tables) ready(ctx context.Context) error {
	request := plan.Request{Cause: plan.CatchUp, Policy: t.Policy}
	for _, p := range t.DB.Schema.Projections {
		if !p.Deferred {
			request.Only = append(request.Only, p.Name)
		}
	}
	return t.NewCatcher(request).Finish(ctx)
}

// transact runs a write transaction, and reports its wait for the lock.
func (t *Tables) transact(ctx context.Context, fn func(*catalog.Session) error) error {
	if err := t.DB.Prepare(ctx); err != nil {
		return err
	}
	_, endWait := t.DB.Observer.Start(ctx, observe.WriteLockWait)
	locked := false
	err := t.DB.Transact(ctx, backend.Write, func(session *catalog.Session) error {
		locked = true
		endWait(observe.Outcome{})
		return fn(session)
	})
	if !locked {
		endWait(observe.Outcome{Err: err})
	}
	return err
}
