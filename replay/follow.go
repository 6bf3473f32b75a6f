package replay

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/history"
)

// Follow returns the records that q picks, those in history and then each new one,
// once and in order, whichever process appends it. It holds no transaction while
// the caller works, so a slow caller blocks no writer, and it resumes after a lost
// connection.
//
// The sequence ends at q's Through or Limit, or else with an error: ctx's, when
// ctx ends.
func (s *Store) Follow(ctx context.Context, q capability.Query) iter.Seq2[capability.Record, error] {
	if q.Descending {
		return data.Failed[capability.Record](errors.New("records can be followed only in rising order"))
	}
	return func(yield func(capability.Record, error) bool) {
		err := s.feed.Follow(ctx, openQuery(q), func(r history.Record) bool { return yield(publicRecord(r), nil) })
		if err != nil {
			yield(capability.Record{}, s.publicError(err))
		}
	}
}

// Watch returns a notice after each commit or rebuild that may have changed any of
// these projection tables, naming those that it may have. Changes made while the
// caller is busy come as one notice. A table may be another program's, or not
// exist yet.
//
// Watching starts with this call, so read the tables after it to miss nothing. The
// sequence ends with an error: ctx's, when ctx ends.
//
// A notice may also be for another table of the same projection. On SQLite a commit in the same process wakes
// Watch and Follow at once, and they look for other processes' commits every 15 ms. Both end with ErrReplaced if
// the file is replaced or history goes back.
func (s *Store) Watch(ctx context.Context, tables ...string) iter.Seq2[[]string, error] {
	return s.feed.Watch(ctx, slices.Clone(tables))
}
