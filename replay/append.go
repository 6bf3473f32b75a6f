package replay

import (
	"context"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/internal/observe"
	"github.com/refold/refold/replay/internal/live"
)

// Append appends one record, and returns its seq once it is committed.
//
// Calls that are made at the same time share a transaction, and none is refused for another's
// fault. A handler may be called more than once for a record, and on another caller's
// goroutine. The statements of a shared transaction carry the context values of its first caller.
//
// Calls share a transaction only within one Store. These are the limits of that:
//
//   - If ctx ends once the call has joined others, it still waits for the true answer, which may be success. After
//     a quarter of a second it interrupts the transaction, and the others go again. It cannot interrupt a handler.
//   - A row that several calls change is written once, so a trigger or a constraint of yours sees only its last
//     value.
//   - A call of AppendUnless whose queries use ListedIn can only be the first in its transaction.
func (s *Store) Append(ctx context.Context, r capability.Record) (seq int64, err error) {
	return s.AppendUnless(ctx, nil, r)
}

// AppendUnless appends some records together and returns the last one's seq, unless history has a
// record that one of the queries picks. It then appends none, and its error is [ErrConflict].
// With no records it only checks the queries, and returns 0. It shares a transaction as
// [Store.Append] does.
//
// It lets a command decide in a snapshot, while others go on writing. Give each query the
// [Snapshot.AsOf] of that snapshot as its After, and have it pick the records that would have changed
// the decision. After a conflict, read and decide again.
func (s *Store) AppendUnless(ctx context.Context, conflicts []capability.Query, records ...capability.Record) (seq int64, err error) {
	ctx, end := s.db.Observer.Start(ctx, observe.Write)
	outcome := observe.Outcome{Err: errPanicked}
	defer func() { end(outcome) }()
	request := live.Append{Now: s.now}
	for _, q := range conflicts {
		request.Conflicts = append(request.Conflicts, openQuery(q))
	}
	for _, r := range records {
		request.Records = append(request.Records, openRecord(r))
	}
	seq, err = s.tables.Append(ctx, request)
	outcome.Err = s.publicError(err)
	if err == nil {
		outcome.Records = int64(len(records))
	}
	return seq, outcome.Err
}
