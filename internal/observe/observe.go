// Package observe is the seam through which a store reports its work, so that the engine links no
// telemetry library.
package observe

import "context"

// Observer starts to observe the store of a history. lags may be called until the Store is closed.
type Observer func(history string, lags func(context.Context) ([]Lag, error)) (Store, error)

// Store is told of one store's work. It is safe for concurrent use.
type Store interface {
	// Start begins an operation, within which the returned context is used.
	Start(ctx context.Context, operation Operation) (_ context.Context, end func(Outcome))
	// Failed reports the failure of something that goes on in the background.
	Failed(ctx context.Context, what Subject)
	// Compared reports how many rows of a table a comparison found to differ.
	Compared(ctx context.Context, table string, differing int64)
	Close() error
}

// Operation is something that takes time.
type Operation string

// The operations.
const (
	Write           Operation = "write"
	WriteLockWait   Operation = "write_lock_wait"
	RebuildLockWait Operation = "rebuild_lock_wait"
	Rebuild         Operation = "rebuild"
	Compare         Operation = "compare"
	Deliver         Operation = "deliver"
)

// Outcome is how an operation ended.
type Outcome struct {
	Err error
	// Records is how many records it appended or read.
	Records int64
	// Subject is what it was for, if it was for one thing.
	Subject Subject
}

// Subject is a projection or a subscription. The zero Subject is neither.
type Subject struct{ Type, Name string }

// Projection returns a projection as a Subject.
func Projection(name string) Subject { return Subject{"projection", name} }

// Subscription returns a subscription as a Subject.
func Subscription(name string) Subject { return Subject{"subscription", name} }

// Lag is how far something's position is short of the head.
type Lag struct {
	Subject Subject
	Seqs    int64
}

// Nothing is the Store that no one observes.
type Nothing struct{}

// Start does nothing.
func (Nothing) Start(ctx context.Context, _ Operation) (context.Context, func(Outcome)) {
	return ctx, func(Outcome) {}
}

// Failed does nothing.
func (Nothing) Failed(context.Context, Subject) {}

// Compared does nothing.
func (Nothing) Compared(context.Context, string, int64) {}

// Close does nothing.
func (Nothing) Close() error { return nil }
