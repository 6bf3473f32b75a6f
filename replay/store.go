package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/internal/sqlite"
	"github.com/refold/refold/internal/wake"
)

// Store is an open history with its projections. It is safe for concurrent use,
// and any number of processes may have the same database open.
type Store struct {
	*compiled
	db      backend.DB
	options Options
	known   atomic.Pointer[survey]
	idle    atomic.Pointer[pass] // of the last write transaction
	hub     *wake.Hub
}

// Open opens the store at target, a SQLite path or a postgres:// URL.
//
// Unless options say otherwise it creates what is missing, applies additions to
// the schema, rebuilds stale projections and catches up those that are behind. If
// all is current it takes no write lock. If a later build has superseded this one,
// Open succeeds and reads work, but writes fail with a [StaleError].
func Open(ctx context.Context, target string, schema Schema, options Options) (*Store, error) {
	c, err := compile(schema)
	if err != nil {
		return nil, fmt.Errorf("schema %q: %w", schema.Name, err)
	}
	s, err := connect(ctx, target, c, options, !options.ReadOnly && options.Create != CreateNever && !c.layout.Adopted)
	if err != nil {
		return nil, err
	}
	if err := s.settle(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", s.db.Info().Name, err), s.Close())
	}
	return s, nil
}

var (
	urlScheme   = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]+)://`)
	keywordForm = regexp.MustCompile(`(^|\s)(host|dbname|password)=`)
)

// driverFor never repeats a target that is not a path, which may hold a password.
func driverFor(target string, c *compiled, other Backend) (backend.Driver, error) {
	switch scheme := urlScheme.FindStringSubmatch(target); {
	case keywordForm.MatchString(target) && scheme == nil:
		return nil, errors.New("give a PostgreSQL database as a postgres:// URL, not as keywords")
	case scheme == nil:
		return sqlite.Open, nil
	case scheme[1] != "postgres" && scheme[1] != "postgresql":
		return nil, fmt.Errorf("%s:// is not supported; give a SQLite path or a postgres:// URL", scheme[1])
	case c.layout.Adopted:
		return nil, errors.New("only a SQLite log can be adopted; give its path")
	case other == nil:
		return nil, errors.New("this program has no PostgreSQL back end; import refold's replay/postgres and set Backend: postgres.Backend() in the options")
	}
	return link.Open(other), nil
}

func connect(ctx context.Context, target string, c *compiled, options Options, create bool) (*Store, error) {
	open, err := driverFor(target, c, options.Backend)
	if err != nil {
		return nil, err
	}
	options.Timeout = max(0, cmp.Or(options.Timeout, 30*time.Second))
	options.BufferRows = cmp.Or(options.BufferRows, 1<<18)
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	if options.Now == nil {
		options.Now = time.Now
	}
	config := backend.Config{Target: target, ReadOnly: options.ReadOnly, Create: create, Relaxed: options.RelaxedSync, Timeout: options.Timeout}
	config.Before = link.Open(options)
	if config.Before == nil && options.Logger.Enabled(ctx, slog.LevelDebug) {
		config.Before = func(sql string) error {
			options.Logger.Debug("statement", "sql", sql)
			return nil
		}
	}
	db, err := open(ctx, config)
	if err != nil {
		return nil, err
	}
	return &Store{compiled: c, db: db, options: options, hub: wake.NewHub(db.Info().Identity, db.Listen)}, nil
}

// settle brings a store that has just been opened up to date.
func (s *Store) settle(ctx context.Context) error {
	if s.layout.Columns > s.db.Info().MaxColumns {
		return incompatible("history has %d columns, and one SELECT can return %d; store some together as JSON", s.layout.Columns, s.db.Info().MaxColumns)
	}
	var create, work bool
	err := s.transact(ctx, backend.Snapshot, func(t *session) error {
		if create = !t.catalogued && !s.layout.Adopted; create {
			return t.mayCreate()
		}
		if slices.ContainsFunc(t.verdicts, in(Superseded)) {
			return nil // even if that build made the store, with columns that this one never knew
		}
		if t.refusal != nil || s.options.ReadOnly || s.options.OnStale == LeaveStale {
			return t.refusal
		}
		states, err := t.states()
		work = t.evolved != nil || slices.ContainsFunc(states, in(Stale, Behind))
		return err
	})
	if err == nil && create {
		err = s.db.Prepare(ctx)
	}
	if err == nil && (create || work) {
		err = s.catchUp(ctx, s.options.OnStale)
	}
	if stale, ok := errors.AsType[*StaleError](err); ok && stale.State == Superseded {
		return nil // Another build took over meanwhile.
	}
	return err
}

func (t *session) mayCreate() error {
	if t.options.ReadOnly || t.options.Create == CreateNever {
		return fmt.Errorf("%w: the database holds no %s history; check the path", ErrNotFound, t.schema.Name)
	}
	if t.options.Create == CreateInEmpty {
		if occupied, err := t.tx.Occupied(); err != nil {
			return err
		} else if occupied {
			return fmt.Errorf("%w: the file holds other tables, and no %s history; give a new path", ErrNotFound, t.schema.Name)
		}
	}
	return cmp.Or(t.refusal, t.mayOwn(t.projections))
}

// Name returns the store's path or URL, without any password.
func (s *Store) Name() string { return s.db.Info().Name }

// Close ends the store's watchers and closes its connections.
func (s *Store) Close() error {
	s.hub.Close()
	return s.db.Close()
}
