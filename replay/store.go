package replay

import (
	"context"
	"errors"
	"time"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/replay/internal/catalog"
	"github.com/refold/refold/replay/internal/follow"
	"github.com/refold/refold/replay/internal/live"
	"github.com/refold/refold/replay/internal/rebuild"
)

// Store is an open history with its projections. It is safe for concurrent use,
// and any number of processes may have the same database open.
type Store struct {
	schema    *catalog.Schema
	db        *catalog.Database
	log       backend.DB // if it has opened one for its log
	owners    backend.DB // if it has opened one for the external tables
	copy      backend.DB // if it has opened one for their expected rows
	options   Options    // with their defaults filled in
	feed      *follow.Feed
	rebuilder rebuild.Rebuilder
	tables    *live.Tables

	stopHeartbeat func()
}

func (s *Store) transact(ctx context.Context, mode backend.Mode, fn func(*catalog.Session) error) error {
	return s.publicError(s.db.Transact(ctx, mode, fn))
}

func (s *Store) readSettled(ctx context.Context, fn func(*catalog.Session) error) error {
	return s.publicError(s.db.ReadSettled(ctx, fn))
}

func (s *Store) transactUncached(ctx context.Context, mode backend.Mode, fn func(*catalog.Session) error) error {
	return s.publicError(s.db.TransactUncached(ctx, mode, fn))
}

func (s *Store) now() time.Time { return s.options.Now().UTC().Truncate(time.Microsecond) }

// Name returns the store's path or URL, without any password.
func (s *Store) Name() string { return s.db.Backend.Info().Name }

// Close ends the store's watchers and closes its connections.
func (s *Store) Close() error {
	s.feed.Hub.Close()
	s.stopHeartbeat()
	err := errors.Join(s.db.Observer.Close(), s.db.Backend.Close())
	for _, other := range []backend.DB{s.log, s.owners, s.copy} {
		if other != nil {
			err = errors.Join(err, other.Close())
		}
	}
	return err
}
