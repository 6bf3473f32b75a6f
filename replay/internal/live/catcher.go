package live

import (
	"cmp"
	"context"
	"time"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/fold"
	"github.com/refold/refold/replay/internal/catalog"
	"github.com/refold/refold/replay/internal/plan"
	"github.com/refold/refold/replay/internal/rebuild"
)

const (
	// retryReplayAfter is how long a replay that has failed is taken at its word, unless its note goes first.
	retryReplayAfter = time.Minute
	// RecountEvery is how often a catcher looks for records that came too late for their projections.
	// Counting is too slow for every transaction to do.
	RecountEvery = 25 * time.Second
)

// Catcher brings projections up to date, a round at a time. Each round carries out one plan, and gives
// each group of projections one batch, so that none waits for another to reach the head.
type Catcher struct {
	tables     *Tables
	request    plan.Request
	recounted  time.Time
	generation int64                     // the catalog's, at the last decision
	lastHead   int64                     // at the last call of Step
	foldedHead int64                     // at the last batch
	fellShort  bool                      // a batch of this round has not reached the end of its step
	refusal    error                     // the first that a plan has had
	sizes      map[string]*fold.PageSize // by the first member of a step
}

// recentTrouble is the replays that have failed lately. Each write and each catch-up would otherwise
// replay history, only to find the same bad record.
type recentTrouble struct {
	trouble *plan.Trouble
	until   time.Time
}

// NewCatcher returns a catcher for a request whose cause is plan.Open or plan.CatchUp.
func (t *Tables) NewCatcher(request plan.Request) *Catcher {
	c := &Catcher{tables: t, request: request, sizes: map[string]*fold.PageSize{}}
	c.request.Trouble = new(plan.Trouble)
	if recent := t.recent.Load(); recent != nil && time.Now().Before(recent.until) {
		c.request.Trouble = recent.trouble.Costly()
	}
	return c
}

// Finish works until every projection has reached the head that it first found, or has stopped.
func (c *Catcher) Finish(ctx context.Context) error {
	for {
		decided, head, err := c.round(ctx)
		if err != nil {
			return err
		}
		if len(decided.Steps) == 0 {
			return cmp.Or(c.refusal, decided.Stopped)
		}
		if c.request.Target == nil {
			c.request.Target = &head // It need not chase the records that come meanwhile.
		}
	}
}

// Round is what one call of Step did.
type Round struct {
	Worked bool // there was something to do
	// CaughtUp is by how many seqs the head has moved since the round before, if every step reached it.
	CaughtUp int64
}

// Step does one round. A deferred projection that has stopped is no error. Any other trouble is, once the
// rest have caught up.
func (c *Catcher) Step(ctx context.Context) (Round, error) {
	c.fellShort = false
	decided, head, err := c.round(ctx)
	if err == nil && c.refusal != nil {
		err = c.Finish(ctx)
	}
	round := Round{Worked: len(decided.Steps) > 0}
	if round.Worked && !c.fellShort {
		round.CaughtUp = head - c.lastHead
	}
	c.lastHead = head
	return round, err
}

// round returns the plan that it has carried out, and the head at which that was made.
func (c *Catcher) round(ctx context.Context) (decided plan.Plan, head int64, err error) {
	db := c.tables.DB
	transact := db.Transact
	recounts := c.request.Cause == plan.CatchUp && db.CountsRecords() && time.Since(c.recounted) >= RecountEvery
	if recounts {
		transact = db.TransactUncached
	}
	err = transact(ctx, backend.Snapshot, func(session *catalog.Session) (err error) {
		head = session.Head
		decided, _, err = c.decide(session)
		return err
	})
	if err != nil {
		return plan.Plan{}, 0, err
	}
	c.refusal = cmp.Or(c.refusal, decided.Refusal)
	for _, step := range decided.Steps {
		if err := c.take(ctx, step); err != nil {
			return plan.Plan{}, 0, err
		}
	}
	if recounts {
		c.recounted = time.Now()
	}
	return decided, head, nil
}

func (c *Catcher) decide(session *catalog.Session) (plan.Plan, catalog.Statuses, error) {
	facts, err := plan.Gather(c.tables.DB, session)
	if err != nil {
		return plan.Plan{}, nil, err
	}
	if session.Generation() != c.generation {
		c.generation = session.Generation()
		c.request.Trouble.ForgetUnnoted()
	}
	return plan.Decide(facts, c.request), facts.Statuses, nil
}

func (c *Catcher) take(ctx context.Context, step plan.Step) error {
	if step.Action == plan.Fold {
		return c.fold(ctx, step.Members[0])
	}
	for _, m := range step.Members {
		if m.State == catalog.Stale && m.SameStamp {
			c.tables.DB.Logger.WarnContext(ctx, "a projection is stale", "projection", m.Name, "reason", m.Reason)
		}
	}
	request := c.request
	request.Only = step.Names()
	_, err := c.tables.Rebuilder.Run(ctx, rebuild.Request{Request: request})
	c.tables.recent.Store(&recentTrouble{trouble: request.Trouble.Costly(), until: time.Now().Add(retryReplayAfter)})
	return err
}
