// The simulation runs a seeded mix of every feature on the public API, beside a model. After each step it
// checks that the tables equal the model, that no projection's trouble has stopped another, and that no
// handler was called without need. To add a feature, give it a step in steps_test.go.
package simulation_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/refold/refold/internal/backend"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/replay/postgres"
)

var (
	firstSeed     = flag.Uint64("seed", 1, "the first seed")
	sqliteSeeds   = flag.Uint64("seeds", 32, "how many seeds to run on SQLite")
	postgresSeeds = flag.Uint64("postgres-seeds", 8, "how many seeds to run on PostgreSQL")
)

const stepsPerSeed = 30

func TestSimulation(t *testing.T) {
	for name, on := range map[string]struct {
		seeds uint64
		db    func(*testing.T) DB
	}{"sqlite": {*sqliteSeeds, SQLite}, "postgres": {*postgresSeeds, Postgres}} {
		t.Run(name, func(t *testing.T) {
			for seed := *firstSeed; seed < *firstSeed+on.seeds; seed++ {
				t.Run(fmt.Sprint(seed), func(t *testing.T) {
					t.Parallel()
					simulate(t, on.db(t), seed)
				})
			}
		})
	}
}

// world is one run.
type world struct {
	t          *testing.T
	ctx        context.Context //nolint:containedctx // It ends a step that would not end by itself.
	db         DB
	target     string // by which the builds open it
	hasRemarks bool   // the owner has added a column to the stock
	random     *rand.Rand
	vocabulary
	adopted, sideBySide bool

	history history
	builds  []*build // that are running, oldest first
	backup  *backup  // or nil
	counter int      // of versions and of texts
	// anyKilled says that a build has ended without giving up its lease.
	anyKilled bool
	steps     []string

	mutex sync.Mutex
	calls map[call]int // in this step
	folds int          // how many times this step may fold a record, beyond what any step may
}

type call struct {
	by         *build
	projection string
	seq        int64
}

// build is a process that runs one design.
type build struct {
	design
	id     int
	schema replay.Schema
	store  *replay.Store
	// statuses is each projection's after the last step, under the model's name for it.
	statuses map[string]replay.ProjectionStatus
	// excused has the projections that the model has given a reason to be stale.
	excused map[string]bool
	// overtaken has the readers that are stale for no such reason, and leftBehind counts the replays of those.
	overtaken  map[string]bool
	leftBehind map[string]int

	// At the statement that takes countdown to zero, meddle is called. Once dead, every statement fails.
	countdown atomic.Int64
	meddle    func()
	dead      atomic.Bool
}

var errKilled = errors.New("the process was killed")

func simulate(t *testing.T, db DB, seed uint64) {
	w := &world{t: t, db: db, random: rand.New(rand.NewPCG(seed, 0)), adopted: seed%4 == 0, sideBySide: seed%3 != 0, folds: 1}
	w.vocabulary = newVocabulary(w.adopted)
	w.target = db.Target
	if db.Postgres && seed%2 == 0 {
		w.target = db.Awkward().Target
	}
	defer func() {
		for _, b := range w.builds {
			b.close()
		}
		if t.Failed() {
			const format = "seed %d (adopted %t, side by side %t) failed; run it alone with -seed %[1]d -seeds 1 -postgres-seeds 1\n%[4]s"
			t.Logf(format, seed, w.adopted, w.sideBySide, strings.Join(w.steps, "\n"))
		}
	}()
	if w.adopted && db.Postgres {
		db.Exec(fmt.Sprintf(createLog, "bigint"))
	} else if w.adopted {
		db.Exec("PRAGMA journal_mode = WAL; " + fmt.Sprintf(createLog, "INTEGER"))
	}
	var cancel context.CancelFunc
	w.ctx, cancel = context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	w.deploy()
	for range stepsPerSeed {
		w.randomStep()
	}
}

func (w *world) note(format string, args ...any) {
	w.steps = append(w.steps, fmt.Sprintf(format, args...))
}

func (w *world) fail(format string, args ...any) {
	w.t.Helper()
	w.t.Fatalf(format, args...)
}

func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func pick[T any](w *world, from ...T) T { return from[w.random.IntN(len(from))] }

func (w *world) next() int {
	w.counter++
	return w.counter
}

func (w *world) newBuild(d design) *build {
	b := &build{design: d, id: w.next(), excused: map[string]bool{}, overtaken: map[string]bool{}, leftBehind: map[string]int{}}
	b.schema = program{w.vocabulary, d, func(projection string, seq int64) {
		w.mutex.Lock()
		defer w.mutex.Unlock()
		// A loop that never ends is stopped here, and the count of calls then reports it.
		if w.calls[call{b, projection, seq}]++; w.calls[call{b, projection, seq}] > 200 {
			b.dead.Store(true)
		}
	}}.schema()
	return b
}

// open starts a build's process on a target.
func (w *world) open(b *build, target string, policy replay.StalePolicy) (*replay.Store, error) {
	options := replay.Options{Backend: postgres.Backend(), RelaxedSync: true, SideBySide: w.sideBySide, OnStale: policy}
	options.BufferRows = pick(w, 0, 2)
	options.MemoryBudget = pick[int64](w, 0, 1) // With one byte, every row that is kept goes to a file.
	link.Put[backend.Hook](&options, func(string) error {
		if b.countdown.Add(-1) == 0 {
			b.meddle()
		}
		if b.dead.Load() {
			return errKilled
		}
		return nil
	})
	return replay.Open(w.ctx, target, b.schema, options)
}

func (b *build) close() {
	if b.store != nil {
		_ = b.store.Close()
		b.store = nil
	}
	b.dead.Store(false)
}

// start opens a build as its program would, after a look at what it will find.
func (w *world) start(b *build) {
	for {
		w.calls = map[call]int{}
		b.store = Must(w.open(b, w.target, replay.LeaveStale))
		w.checkAll()
		b.close()
		policy := pick(w, replay.RebuildStale, replay.RebuildStaleOnline)
		w.note("build %d starts with policy %d", b.id, policy)
		killed, err := w.attempt(b, nil, func() (err error) {
			b.store, err = w.open(b, w.target, policy)
			return err
		})
		if !killed {
			Check(w.t, err)
			w.checkAll()
			w.checkCaughtUp(b, func(p string) bool { return !b.isDeferred(p) })
			return
		}
		b.close()
	}
}

// attempt runs an operation of a build, and now and then kills that at some statement. It then checks
// the calls of handlers, of which the operation may replay the projections that asked picks.
func (w *world) attempt(b *build, asked func(projection string) bool, operation func() error) (killed bool, err error) {
	w.calls = map[call]int{}
	if b.countdown.Load() <= 0 && w.oneIn(8) {
		at := 1 + w.random.Int64N(pick[int64](w, 12, 60, 250))
		w.note("  to be killed at statement %d", at)
		b.meddle = func() { b.dead.Store(true) }
		b.countdown.Store(at)
	}
	err = operation()
	b.countdown.Store(0)
	if err != nil {
		w.note("  %v", err)
	}
	w.checkWork(b, asked)
	w.anyKilled = w.anyKilled || b.dead.Load()
	return b.dead.Load(), err
}

// run is attempt for a build that has started. Whether or not it was killed, settle brings the model
// into line with what the operation did. It is given the store's status, if the operation's outcome is in doubt.
func (w *world) run(b *build, asked func(string) bool, operation func() error, settle func(err error, inDoubt *replay.Status)) (finished bool) {
	killed, err := w.attempt(b, asked, operation)
	if !killed {
		settle(err, nil)
		w.checkAll()
		return err == nil
	}
	b.close()
	b.store = Must(w.open(b, w.target, replay.LeaveStale))
	settle(err, new(Must(b.store.Status(w.ctx))))
	b.close()
	w.start(b)
	return false
}
