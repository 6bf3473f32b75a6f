package replay

import (
	"cmp"
	"log/slog"
	"math"
	"slices"
	"time"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/internal/observe"
	"github.com/refold/refold/replay/internal/catalog"
)

// Options says how to open a store. The zero value opens a SQLite file to write,
// creating it if need be, with durable commits.
type Options struct {
	// Backend opens postgres:// URLs. Pass postgres.Backend(). A path is always SQLite. With
	// postgres.Pool or postgres.DB the store borrows your connections, and its target is "".
	Backend Backend
	// LogTarget, if set, is the database that holds an adopted log, as a path or a URL. It is
	// only read. The store's own target then holds the projections, and may be a new file.
	LogTarget string
	// TablesTarget, if set, is the database that holds a schema file's external tables and their
	// checkpoints, in place of the log's. It is only read.
	TablesTarget string
	// AgainstTarget, if set, is a database that has the rows which the external tables should have, in
	// tables of the same names. [Store.Compare] then compares just those tables, and runs no
	// handler, query or worker. It is only read. See schemafile.Infer for a schema that needs no file.
	AgainstTarget string
	// Worker is the shell command that serves a schema file's projections with worker = True. Each
	// comparison runs it, and passes on its stderr. It may be silent for as long as Timeout.
	Worker string
	// ReadOnly never creates, migrates or rebuilds, and refuses writes.
	ReadOnly bool
	// Create says where a store that does not exist may be made.
	Create Creation
	// OnStale says what Open and each write do about a [Stale] projection. A read-only store
	// cannot rebuild, so it leaves one unless this is [RefuseStale].
	OnStale StalePolicy
	// SideBySide lets builds with different projections write to one store, as in a rolling
	// deploy. Set it in all of them. An upgrade then first copies the tables that it supersedes,
	// and the older build goes on in those kept tables. See [Snapshot.TableName] for plain SQL.
	// They are dropped once that build has gone, unless it is the one before the newest.
	SideBySide bool
	// RefuseUnknownKinds fails writes, follows and rebuilds with [ErrIncompatible] once history
	// has a record of a kind that this build does not declare. Otherwise they pass over it.
	RefuseUnknownKinds bool
	// RetiredKinds names kinds that were taken out of the schema on purpose, and are passed
	// over all the same. A subscription passes over only these.
	RetiredKinds []string
	// Timeout is how long to wait for a lock. Zero is 30 seconds, and a negative
	// value does not wait.
	Timeout time.Duration
	// RelaxedSync lets a commit return before it is on disk. A power cut may then
	// lose the latest commits, but leaves the store consistent.
	RelaxedSync bool
	// BufferRows is the most rows of one table that a pass holds before writing
	// them. Zero is 262,144. No table buffers more than 4 MiB.
	BufferRows int
	// MemoryBudget is how many bytes of the rows that handlers keep a replay holds in memory. The
	// rest wait in temporary files, where handlers still find them. Zero is 128 MiB, and less than zero is no limit.
	MemoryBudget int64
	// Now is the clock that dates records. Nil is [time.Now].
	Now func() time.Time
	// Progress, if set, is told how many of a replay's records are done, from the
	// goroutine that asked for the rebuild, comparison or copy.
	Progress func(done, total int64)
	// OverallProgress, if set, is told which phase such work is in, and what fraction of the whole
	// is done. That is an estimate, and only rises. Calls for one piece of work never overlap.
	OverallProgress func(phase string, fraction float64)
	// Logger is told of rebuilds and, at debug level, of each statement without its
	// arguments, under the context of the call that ran it. Nil logs nothing.
	Logger *slog.Logger
	// Observer, if set, makes spans and metrics of the store's work. Pass replayotel.Observer().
	Observer Observer

	hookBox
}

// hookBox lets this module's tests see, and fail, each statement.
type hookBox = link.Box[backend.Hook]

// Backend is a database other than SQLite. Package postgres provides one.
type Backend interface{ link.Boxed[backend.Driver] }

// Observer is told of a store's work. Package replayotel provides one.
type Observer interface{ link.Boxed[observe.Observer] }

// Creation says where Open may make a store.
type Creation int

// The choices of [Options].Create.
const (
	// CreateAnywhere also adds a store to a file that has an application's tables.
	CreateAnywhere Creation = iota
	// CreateInEmpty refuses a SQLite file that holds something else.
	CreateInEmpty
	// CreateNever opens only a store that exists.
	CreateNever
)

// StalePolicy says what to do about a [Stale] projection.
type StalePolicy int

// The choices of [Options].OnStale.
const (
	// RebuildStale rebuilds it in one transaction, while other writers wait.
	RebuildStale StalePolicy = iota
	// RebuildStaleOnline rebuilds it while writers in other processes go on.
	RebuildStaleOnline
	// RefuseStale fails with a [StaleError], also in a typed read of its tables.
	RefuseStale
	// LeaveStale leaves it, so Open changes no table of a store that exists. Appends
	// pass it by, and a typed read of its tables in a [Tx] fails.
	LeaveStale
)

const defaultTimeout = 30 * time.Second

func (o Options) withDefaults() Options {
	o.Timeout = max(0, cmp.Or(o.Timeout, defaultTimeout))
	o.BufferRows = cmp.Or(o.BufferRows, 1<<18)
	o.MemoryBudget = cmp.Or(o.MemoryBudget, 128<<20)
	if o.MemoryBudget < 0 {
		o.MemoryBudget = math.MaxInt64
	}
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	if o.Now == nil {
		o.Now = time.Now
	}
	return o
}

func (o Options) backendConfig(target string, schema *catalog.Schema) backend.Config {
	return backend.Config{
		Target:   target,
		ReadOnly: o.ReadOnly,
		Create:   !o.ReadOnly && o.Create != CreateNever && (schema.History.IsOwn() || o.LogTarget != ""),
		Relaxed:  o.RelaxedSync,
		Timeout:  o.Timeout,
		Logger:   o.Logger,
		Before:   link.Open(o),

		OwnTablesOnly: schema.History.IsOwn() && len(schema.Audits) == 0,
	}
}

func (o Options) refusesKind(kind string) bool { return o.RefuseUnknownKinds && o.mayMatter(kind) }

// mayMatter reports whether a kind that this build lacks could be one that a later build would want.
func (o Options) mayMatter(kind string) bool { return !slices.Contains(o.RetiredKinds, kind) }
