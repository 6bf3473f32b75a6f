package rebuild

import (
	"context"
	"time"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/observe"
	"github.com/refold/refold/replay/internal/catalog"
	"github.com/refold/refold/replay/internal/plan"
)

// Settings is what a store's options say of its replays.
type Settings struct {
	BufferRows      int
	MemoryBudget    int64
	Progress        func(done, total int64)              // or nil
	OverallProgress func(phase string, fraction float64) // or nil
}

// Rebuilder does whatever needs a store's rebuild lock. It is safe for concurrent use.
type Rebuilder struct {
	DB *catalog.Database
	Settings
}

// Request is a request of the planner's, and what else an operator may ask of a rebuild.
type Request struct {
	plan.Request
	Skips SkipEdit
	// FindBadRecords has a dry run that meets a bad record fail with a BadRecordsError.
	FindBadRecords bool
}

// Run decides once it has the rebuild lock, so that processes which wait for it use each other's work.
func (r Rebuilder) Run(ctx context.Context, request Request) (result Result, err error) {
	ctx, end := r.DB.Observer.Start(ctx, observe.Rebuild)
	defer func() { end(observe.Outcome{Err: err, Records: result.Records}) }()
	start := time.Now()
	lock, err := r.DB.LockRebuild(ctx)
	if err != nil {
		return Result{}, err
	}
	defer lock.Release()

	o := r.newOperation(lock, request.Request)
	if request.DryRun {
		err = o.runDry(ctx, request)
	} else {
		err = o.runForGood(ctx, request.Skips)
	}
	if err != nil {
		return Result{}, err
	}
	if len(o.result.Tables) > 0 {
		o.tidyUp(context.WithoutCancel(ctx))
		r.DB.Logger.InfoContext(ctx, "rebuilt", "history", r.DB.Schema.Name, "tables", len(o.result.Tables),
			"records", o.result.Records, "dry_run", request.DryRun, "took", time.Since(start))
	}
	for _, orphans := range o.result.Orphans {
		r.DB.Logger.WarnContext(ctx, "orphaned rows", "table", orphans.Table, "parent", orphans.Parent, "rows", orphans.Rows)
	}
	for _, warning := range o.result.Warnings {
		r.DB.Logger.WarnContext(ctx, "after a rebuild", "warning", warning)
	}
	return o.result, nil
}

func (o *operation) runForGood(ctx context.Context, skips SkipEdit) error {
	// These stand whether or not the rebuild succeeds.
	if err := o.clearTheWay(ctx); err != nil {
		return err
	}
	// Adding a column blocks PostgreSQL's readers, which the switch may have to wait for.
	if o.DB.SideBySide {
		if err := o.DB.TransactUncached(ctx, backend.Write, (*catalog.Session).Evolve); err != nil {
			return err
		}
	}
	if !skips.IsEmpty() {
		if err := o.DB.Transact(ctx, backend.Write, func(s *catalog.Session) error { return o.editSkipList(s, skips) }); err != nil {
			return err
		}
	}
	return o.carryOut(ctx, o.prepare)
}

// tidyUp gives back the room that is no longer needed. The rebuild stands whatever happens here.
func (o *operation) tidyUp(ctx context.Context) {
	if o.DB.SideBySide && !o.request.DryRun {
		if err := dropExpired(ctx, o.DB); err != nil {
			o.warn("the kept tables of builds that have gone are left for now: %v", err)
		}
	}
	var err error
	o.result.WALKept, err = o.DB.Backend.Shrink(ctx)
	if err != nil {
		o.warn("the rebuild stands, but its write-ahead log could not be moved into the file: %v", err)
	}
}

// Create makes a new store in a session, whole, so that no one sees it without its projections.
func (r Rebuilder) Create(s *catalog.Session) error {
	o := r.newOperation(nil, plan.Request{Cause: plan.Rebuild}) // No one else can see the store, so it needs no lock.
	steps, err := o.prepare(s)
	if err != nil {
		return err
	}
	_, err = o.runPlainSteps(s, steps)
	return err
}
