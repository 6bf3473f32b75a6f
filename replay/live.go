package replay

import (
	"context"
	"errors"
	"slices"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/link"
)

// live is the pass of a write transaction, over the live tables and into them.
type live struct {
	*session
	*pass
	states  []ProjectionStatus
	rows    []data.Batch // for each of history's tables
	scratch []byte
	touched []bool // for each projection
	failure error  // after which only a rollback is safe
}

// write runs fn on a live pass, once stale projections have been dealt with.
func (s *Store) write(ctx context.Context, policy StalePolicy, fn func(*live) error) error {
	for attempt := 1; ; attempt++ {
		started := false
		err := s.transact(ctx, backend.Write, func(t *session) error {
			l, err := t.goLive(policy)
			if started = err == nil; !started {
				return err
			}
			if err := fn(l); err != nil {
				return err
			}
			if err := l.finish(); err != nil {
				return err
			}
			s.idle.Store(l.pass)
			return nil
		})
		stale, _ := errors.AsType[*StaleError](err)
		if stale == nil || stale.State != Stale || started || policy == RefuseStale || attempt == 3 {
			return err
		}
		if _, err := s.rebuild(ctx, s.projections, RebuildOptions{Online: policy == RebuildStaleOnline}, Stale); err != nil {
			return err
		}
	}
}

func (t *session) goLive(policy StalePolicy) (*live, error) {
	if err := t.create(); err != nil {
		return nil, err
	}
	states, err := t.states()
	if err != nil {
		return nil, err
	}
	blocking := slices.IndexFunc(states, in(Superseded))
	if blocking < 0 && policy != LeaveStale {
		blocking = slices.IndexFunc(states, in(Stale))
	}
	if blocking >= 0 {
		return nil, &StaleError{detached(states)[blocking]}
	}
	if err := t.evolve(); err != nil {
		return nil, err
	}
	l := &live{session: t, states: states, rows: make([]data.Batch, len(t.layout.Tables)), touched: make([]bool, len(states))}
	fresh := slices.DeleteFunc(slices.Clone(t.projections), func(p *declared) bool { return states[p.index].State == Stale })
	// A pass that finished holds no rows, so the next transaction can use it again.
	if l.pass = t.idle.Swap(nil); l.pass == nil || len(l.folds) < len(states) || len(fresh) < len(states) {
		if l.pass, err = t.newPass(fresh, t.tx, nil); err != nil {
			return nil, err
		}
	}
	l.env.Base, l.env.EmptyBase = t.tx, t.head == 0
	l.sink = func(c data.Change) error {
		l.touched[t.owners[c.Table.Name].index] = true
		return t.tx.Write(c)
	}
	return l, nil
}

// create makes a new store, whole, so that no one sees it without its projections.
func (t *session) create() error {
	if t.catalogued || t.layout.Adopted {
		return nil
	}
	if err := t.evolve(); err != nil {
		return err
	}
	_, err := t.rebuildHere(t.projections)
	return err
}

// catchUp gives the projections that are behind their missing records, or only
// limit of them if that is not zero. It reports whether they reached the head.
func (l *live) catchUp(limit int64) (bool, error) {
	l.span.After = l.head
	for _, f := range l.folds {
		if f.after = l.positions[f.Name].after(); l.states[f.index].State == Behind {
			l.span.After = min(l.span.After, f.after)
		}
	}
	if l.span.After == l.head {
		return true, nil
	}
	return l.replay(l.session, l.head, limit)
}

// catchUp brings every projection to the head, in bounded transactions.
func (s *Store) catchUp(ctx context.Context, policy StalePolicy) error {
	const records = 4096
	for {
		var reached bool
		err := s.write(ctx, policy, func(l *live) (err error) {
			reached, err = l.catchUp(records)
			return err
		})
		if err == nil && !reached {
			err = backend.Sleep(ctx, s.gap())
		}
		if err != nil || reached {
			return err
		}
	}
}

// History's rows arrive in key order, so they gain nothing by waiting long.
const maxHistoryRows, maxHistoryBytes = 4096, 1 << 20

func (l *live) append(r capability.Record) error {
	if l.failure == nil {
		l.failure = l.ctx.Err()
	}
	if l.failure != nil {
		return l.failure
	}
	if err := l.history.Encode(r, l.span.Capabilities, l.env.Record, l.rows, &l.scratch); err != nil {
		return err
	}
	l.head, l.span.After = r.Seq, r.Seq
	err := l.apply()
	for i := range l.rows {
		if rows := &l.rows[i]; err == nil && (rows.Len() >= min(maxHistoryRows, l.env.BufferRows) || rows.Size() >= maxHistoryBytes) {
			err = l.tx.Write(data.Change{Table: l.layout.Tables[i], Rows: rows.TakeAndRefill()})
		}
	}
	l.failure = l.explain(err)
	return l.failure
}

// flush writes all that is buffered.
func (l *live) flush() error {
	for i := range l.rows {
		if l.failure == nil && l.rows[i].Len() > 0 {
			l.failure = l.tx.Write(data.Change{Table: l.layout.Tables[i], Rows: l.rows[i].Take()})
		}
	}
	if l.failure == nil {
		l.failure = l.explain(l.drain(true))
	}
	return l.failure
}

// finish flushes, and moves the positions that changed. In refold's own history
// they are all alike, so that is one statement.
func (l *live) finish() error {
	if err := l.flush(); err != nil || l.span.After == link.Start {
		return err
	}
	groups := map[position][]*fold{}
	for _, f := range l.folds {
		if l.positions[f.Name].seq < l.span.After {
			at, err := l.positionAt(f.declared, l.span.After)
			if err != nil {
				return err
			}
			groups[at] = append(groups[at], f)
		}
	}
	for at, folds := range groups {
		args := backend.Args{data.Int(at.seq), data.Text(at.fingerprint)}
		// A CASE, because SQLite builds a temporary table for each IN list.
		bump := "CASE projection"
		for _, f := range folds {
			bump += " WHEN " + args.Add(data.Text(f.Name)) + " THEN " + data.Bool(l.touched[f.index]).String()
		}
		sql := "UPDATE refold_positions SET seq = $1, fingerprint = $2, revision = revision + " + bump + " END WHERE " +
			bump + " END >= 0 AND history = " + args.Add(data.Text(l.schema.Name))
		if err := l.tx.Exec(sql, args...); err != nil {
			return err
		}
	}
	return nil
}
