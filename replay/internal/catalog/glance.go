package catalog

import (
	"cmp"
	"context"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/history"
)

// Glance is a snapshot that makes one query, in the round trip that begins and ends it. Until then
// its session has only the cached schema state, and no head or positions.
type Glance struct {
	Session  *Session
	answered bool
}

// Glance runs fn in a glance. It reports false if fn was given no answer, as when the cached state
// no longer holds, or a glance would gain nothing. Only an ordinary snapshot can then say what is so.
func (d *Database) Glance(ctx context.Context, fn func(*Glance) error) (answered bool, err error) {
	state := d.cached.Load()
	if state == nil || !d.Backend.Info().IsServer || !d.Schema.History.IsOwn() {
		return false, nil
	}
	s := d.newSession(ctx, *cmp.Or(d.seen.Load(), &history.Mark{}))
	s.state = state
	g := &Glance{Session: s, answered: true} // A failure to begin would only come again.
	err = d.inTx(ctx, backend.Snapshot, func(tx backend.Tx) error {
		g.answered = false
		if err := s.enter(tx); err != nil {
			return err
		}
		return fn(g)
	})
	return g.answered, err
}

// Query starts the session, calls check, and returns the rows of a query. It ends the snapshot.
func (g *Glance) Query(q backend.Query, check func() error) data.Rows {
	s := g.Session
	return func(yield func([]data.Value, error) bool) {
		steps := []func(data.Rows) error{
			func(rows data.Rows) error { return s.takeHead(rows, nil, true) },
			func(rows data.Rows) error {
				if s.Generation() != s.state.generation {
					return backend.ErrOutdated
				}
				if err := check(); err != nil {
					return err
				}
				g.answered = true
				rows(yield)
				return nil
			},
			func(data.Rows) error { return nil },
		}
		queries := []backend.Query{s.headQuery(true), q, {SQL: "COMMIT"}}
		err := backend.QueryAll(s.Tx, queries, func(i int, rows data.Rows) error { return steps[i](rows) })
		if !g.answered {
			yield(nil, err)
		}
	}
}
