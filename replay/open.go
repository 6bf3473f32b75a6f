package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/internal/observe"
	"github.com/refold/refold/internal/table"
	"github.com/refold/refold/internal/target"
	"github.com/refold/refold/internal/wake"
	"github.com/refold/refold/replay/internal/catalog"
	"github.com/refold/refold/replay/internal/follow"
	"github.com/refold/refold/replay/internal/live"
	"github.com/refold/refold/replay/internal/plan"
	"github.com/refold/refold/replay/internal/rebuild"
)

// Open opens the store at target, a SQLite path or a postgres:// URL.
//
// Unless options say otherwise it creates what is missing, applies additions to
// the schema, rebuilds stale projections and catches up those that are behind. It
// leaves deferred ones to [Store.KeepUp], and only gives a new one its empty tables. If
// all is current it takes no write lock. If a later build has superseded this one,
// Open succeeds and reads work, but writes fail with a [StaleError] unless the builds
// run side by side.
func Open(ctx context.Context, target string, schema Schema, options Options) (*Store, error) {
	compiled, err := compile(schema)
	if err != nil {
		return nil, fmt.Errorf("schema %q: %w", schema.Name, err)
	}
	s, err := connect(ctx, target, compiled, options.withDefaults())
	if err != nil {
		return nil, err
	}
	if err := s.prepareAudits(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	if options.Observer != nil {
		observer, err := link.Open(options.Observer)(schema.Name, s.lags)
		if err != nil {
			return nil, errors.Join(err, s.Close())
		}
		s.db.Observer = observer
	}
	if err := s.initOnOpen(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", s.Name(), err), s.Close())
	}
	if options.SideBySide && !options.ReadOnly {
		s.stopHeartbeat = rebuild.StartHeartbeat(s.db)
	}
	return s, nil
}

// connect opens the databases, and neither reads nor writes the store in them.
func connect(ctx context.Context, name string, schema *catalog.Schema, options Options) (*Store, error) {
	// The log comes first, so that a mistake in its name creates no file.
	if options.LogTarget != "" && schema.History.IsOwn() {
		return nil, errors.New("only an adopted log can be in another database; this schema's history is refold's own")
	}
	log, err := options.connectToRead(ctx, options.LogTarget, schema)
	if err != nil {
		return nil, err
	}
	db, err := openBackend(ctx, options.Backend, options.backendConfig(name, schema))
	if err == nil && log != nil && !options.ReadOnly && log.Info().Identity == db.Info().Identity {
		_ = db.Close()
		err = errors.New("the log's database is also the one for the projections, so it would be written; name another for those")
	}
	if err != nil {
		if log != nil {
			_ = log.Close()
		}
		return nil, err
	}
	return newStore(db, log, schema, options), nil
}

// prepareAudits checks the options that are about external tables, and opens the databases that they name.
func (s *Store) prepareAudits(ctx context.Context) (err error) {
	options := s.options
	hasWorker := slices.ContainsFunc(s.schema.Audits, func(p *catalog.Projection) bool { return p.Supplier() == table.Worker })
	switch {
	case options.Worker != "" && !hasWorker:
		return errors.New("a worker serves the projections that have worker = True, and this schema has none")
	case options.TablesTarget+options.AgainstTarget != "" && len(s.schema.Audits) == 0:
		return errors.New("only external tables can be in another database, and this schema has none")
	}
	s.owners, err = options.connectToRead(ctx, options.TablesTarget, s.schema)
	if err != nil {
		return err
	}
	s.copy, err = options.connectToRead(ctx, options.AgainstTarget, s.schema)
	if s.copy != nil && s.copy.Info().Instance == cmp.Or(s.owners, s.log, s.db.Backend).Info().Instance {
		return errors.New("the copy is the database that it would be compared with; name the one that was rebuilt")
	}
	return err
}

// connectToRead returns nil for an empty target.
func (o Options) connectToRead(ctx context.Context, target string, schema *catalog.Schema) (backend.DB, error) {
	if target == "" {
		return nil, nil
	}
	o.ReadOnly = true
	db, err := openBackend(ctx, o.Backend, o.backendConfig(target, schema))
	if err != nil {
		return nil, err
	}
	return db, nil
}

func openBackend(ctx context.Context, postgres Backend, config backend.Config) (backend.DB, error) {
	open, err := target.Driver(config.Target, postgres)
	if err != nil {
		return nil, err
	}
	return open(ctx, config)
}

func newStore(db, log backend.DB, schema *catalog.Schema, options Options) *Store {
	database := &catalog.Database{
		Backend:     db,
		Log:         log,
		Timeout:     options.Timeout,
		Logger:      options.Logger,
		Observer:    observe.Nothing{},
		Schema:      schema,
		ReadOnly:    options.ReadOnly,
		SideBySide:  options.SideBySide,
		RefusedKind: options.refusesKind,
	}
	settings := rebuild.Settings{
		BufferRows:      options.BufferRows,
		MemoryBudget:    options.MemoryBudget,
		Progress:        options.Progress,
		OverallProgress: options.OverallProgress,
	}
	rebuilder := rebuild.Rebuilder{DB: database, Settings: settings}
	tables := live.NewTables(rebuilder, plan.Policy(options.OnStale))
	hub := wake.NewHub(db.Info().Identity, listenTo(db, log))
	return &Store{
		schema:        schema,
		db:            database,
		options:       options,
		stopHeartbeat: func() {},
		rebuilder:     rebuilder,
		tables:        tables,
		feed:          &follow.Feed{DB: database, Tables: tables, Hub: hub, MayMatter: options.mayMatter},
		log:           log,
	}
}

// listenTo returns a listener to a store's database, and to its log's if that is not nil.
func listenTo(db, log backend.DB) wake.Listener {
	return func(ctx context.Context, wake func()) {
		var listening sync.WaitGroup
		defer listening.Wait()
		if log != nil {
			listening.Go(func() { log.Listen(ctx, wake) })
		}
		db.Listen(ctx, wake)
	}
}

// initOnOpen brings a store that has just been opened up to date.
func (s *Store) initOnOpen(ctx context.Context) error {
	if columns, most := s.schema.Layout.Columns, s.db.Backend.Info().MaxColumns; columns > most {
		return backend.Incompatible("history has %d columns, and one SELECT can return %d; store some together as JSON", columns, most)
	}
	request := plan.Request{Cause: plan.Open, Policy: s.tables.Policy}
	var needsEvolving, hasSteps bool
	err := s.transact(ctx, backend.Snapshot, func(session *catalog.Session) error {
		if !session.Catalogued() && s.schema.History.IsOwn() {
			needsEvolving = true
			return s.checkMayCreate(session)
		}
		// A superseded build may read, even if the later one made the store, with columns
		// that this one never knew.
		canGoOnBeside := s.options.SideBySide && session.Refusal() == nil
		if session.IsSuperseded() && !canGoOnBeside {
			return nil
		}
		if err := session.Refusal(); err != nil {
			return err
		}
		if s.options.OnStale == LeaveStale || s.options.ReadOnly && s.options.OnStale != RefuseStale {
			return nil
		}
		facts, err := plan.Gather(s.db, session)
		if err != nil {
			return err
		}
		decided := plan.Decide(facts, request)
		// A build that refuses one of history's kinds may still read.
		if !s.options.ReadOnly && !errors.Is(session.Health().CheckKindsKnown(), ErrIncompatible) {
			needsEvolving = session.NeedsEvolving()
			hasSteps = len(decided.Steps) > 0
		}
		return decided.Refusal
	})
	if err == nil && hasSteps {
		err = s.publicError(s.tables.NewCatcher(request).Finish(ctx))
	} else if err == nil && needsEvolving {
		err = s.publicError(s.tables.Write(ctx, func(*live.Writer) error { return nil }))
	}
	if stale, ok := errors.AsType[*StaleError](err); ok && stale.State == Superseded {
		return nil // Another build took over meanwhile.
	}
	return err
}

func (s *Store) checkMayCreate(session *catalog.Session) error {
	if s.options.ReadOnly || s.options.Create == CreateNever {
		return backend.NoHistoryError{Detail: "the database holds no " + s.schema.Name + " history; check the path"}
	}
	if s.options.Create == CreateInEmpty {
		occupied, err := session.Tx.Occupied()
		if err != nil {
			return err
		}
		if occupied {
			return backend.NoHistoryError{Detail: "the file holds other tables, and no " + s.schema.Name + " history; give a new path"}
		}
	}
	if err := session.Refusal(); err != nil {
		return err
	}
	return session.Roster().CheckOwnership(s.schema.Projections)
}
