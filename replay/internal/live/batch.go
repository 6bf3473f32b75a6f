package live

import (
	"context"
	"slices"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/fold"
	"github.com/refold/refold/replay/internal/catalog"
	"github.com/refold/refold/replay/internal/plan"
)

// This file is one batch of a catch-up. Its handlers run on a snapshot, so they hold up no append. One
// short write then stores their rows, unless another process has come first.

// batch is some records that have been folded, and not yet stored.
type batch struct {
	step       plan.Step // that has no members if there is nothing left to do
	generation int64     // the catalog's, when it was folded
	changes    []data.Change
	moves      []catalog.Move
	reached    bool // the end of the step
}

// fold folds and stores one batch of the step that has a member.
func (c *Catcher) fold(ctx context.Context, member plan.Member) error {
	db := c.tables.DB
	transact := c.tables.transact
	if member.Deferred { // No caller waits for these, and their spans would be a flood.
		transact = func(ctx context.Context, fn func(*catalog.Session) error) error {
			return db.Transact(ctx, backend.Write, fn)
		}
	}
	if err := db.CheckWritable(); err != nil {
		return err
	}
	var b batch
	var stored bool
	err := db.ReadSettled(ctx, func(session *catalog.Session) error { return c.foldBatch(session, member, &b) })
	if err == nil && len(b.step.Members) > 0 {
		err = transact(ctx, func(session *catalog.Session) (err error) {
			stored, err = c.storeBatch(session, &b)
			return err
		})
	}
	if c.request.Trouble.Learn(b.step, err) {
		return nil // The next plan ends before that record.
	}
	if err != nil {
		return err
	}
	if !stored || !b.reached {
		c.fellShort = true
		return db.Yield(ctx)
	}
	c.request.Trouble.Noted(b.step, func(projection string, cause error) { db.ReportStop(ctx, projection, cause) })
	if member.Deferred {
		return db.Yield(ctx) // Their rounds follow one another for as long as anyone appends.
	}
	return nil
}

// foldBatch decides again, since another process may have done the member's work, or have made it stale.
func (c *Catcher) foldBatch(session *catalog.Session, member plan.Member, b *batch) error {
	decided, statuses, err := c.decide(session)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(decided.Steps, func(s plan.Step) bool { return s.Action == plan.Fold && slices.Contains(s.Names(), member.Name) })
	if i < 0 {
		return nil
	}
	*b = batch{step: decided.Steps[i], generation: session.Generation(), reached: true}
	projections := b.step.Projections(session.Schema)
	pass, err := c.tables.passOfLaggards(session, statuses, projections)
	if err != nil {
		return err
	}
	if pass == nil {
		return nil
	}
	if c.sizes[member.Name] == nil {
		c.sizes[member.Name] = new(fold.PageSize)
	}
	through := min(b.step.Through, session.Head)
	run := fold.NewCatchUp(pass, c.sizes[member.Name])
	foldSome := run.FoldPage
	if session.Head == c.foldedHead { // No one is appending, so a longer write will hold no one up.
		foldSome = run.FoldPages
	}
	c.foldedHead = session.Head
	if err := foldSome(session.Ctx, session.History(), through); err != nil {
		return err
	}
	b.reached = run.Position() == through
	b.moves, err = session.Positions().MovesTo(catalog.Parts(projections...), run.Position())
	if err != nil {
		return err
	}
	return pass.Drain(func(change data.Change) error {
		b.changes = append(b.changes, change)
		return nil
	})
}

// storeBatch reports false, and stores nothing, if what the batch was folded from has changed.
func (c *Catcher) storeBatch(session *catalog.Session, b *batch) (bool, error) {
	statuses, err := session.Statuses()
	if err != nil {
		return false, err
	}
	isUnusable := func(m plan.Member) bool { return statuses[m.Index].NeedsRebuild() }
	if session.Generation() != b.generation || !session.Positions().StillHold(b.moves) || slices.ContainsFunc(b.step.Members, isUnusable) {
		return false, nil
	}
	w, err := c.tables.newWriter(session, statuses, b.step)
	if err != nil {
		return false, err
	}
	session.Tx.Hurry()
	for _, change := range b.changes {
		if err := w.writeRows(change); err != nil {
			return false, err
		}
	}
	if err := session.Positions().Advance(b.moves, w.touched); err != nil {
		return false, err
	}
	if !b.reached {
		return true, nil
	}
	return true, b.step.NoteFailures(session)
}
