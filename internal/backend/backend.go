// Package backend is the seam between the engine and a database. It names bulk
// operations, so that each database does them its own best way.
//
// Statements that cross the seam are ones that every database reads alike. They
// number their parameters $1, $2 and so on, in the order of first use.
package backend

import (
	"context"
	"log/slog"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/refold/refold/internal/data"
)

// Driver opens a database.
type Driver func(context.Context, Config) (DB, error)

// Pooled is a back end that has its connections already, and so needs no target.
type Pooled interface{ HasPool() }

// Sandboxer is a back end that can make an empty place for a test's store, beside a target.
type Sandboxer interface {
	NewSandbox(ctx context.Context, beside string) (target string, drop func(context.Context) error, err error)
}

// Config says how to open a database.
type Config struct {
	Target   string
	ReadOnly bool
	Create   bool // a missing file may be created
	Relaxed  bool // a commit need not wait for the disk
	// OwnTablesOnly says that the engine runs no SQL that an author wrote for another program's tables.
	OwnTablesOnly bool
	Timeout       time.Duration
	Logger        *slog.Logger
	Before        Hook // or nil
}

// Hook sees each statement before it runs, and fails it by returning an error.
type Hook func(sql string) error

// Announce logs a statement, under its transaction's context, and passes it to Before.
func (c *Config) Announce(ctx context.Context, sql string) error {
	if c.Logger != nil && c.Logger.Enabled(ctx, slog.LevelDebug) {
		c.Logger.DebugContext(ctx, "statement", "sql", sql)
	}
	if c.Before == nil {
		return nil
	}
	return c.Before(sql)
}

// DB is an open database. It is safe for concurrent use.
type DB interface {
	Info() Info
	// Warnings says why a read might not see all that has been committed.
	Warnings() []string
	// Begin starts a transaction, which ctx governs up to its commit.
	Begin(ctx context.Context, mode Mode) (Tx, error)
	// Prepare readies the database to hold a history of the engine's own. It does nothing
	// to one that is ready.
	Prepare(ctx context.Context) error
	// LockRebuild excludes other rebuilds until the lock is released, or this process ends.
	LockRebuild(ctx context.Context) (Lock, error)
	// TryLock takes a lock of some name until it is released, or this process ends. It returns
	// nil if another has it.
	TryLock(ctx context.Context, name string) (Lock, error)
	// Shrink gives back the space that a rebuild's journal took, and reports
	// whether a reader prevented that.
	Shrink(ctx context.Context) (held bool, err error)
	// Scrub removes from the database's files whatever is left of rows that were changed or deleted.
	// It fails with errors.ErrUnsupported where only the server's operator can see to that.
	Scrub(ctx context.Context) error
	// Listen calls wake whenever the database may have changed, until ctx ends.
	Listen(ctx context.Context, wake func())
	Close() error
}

// Lock is a lock that outlasts transactions.
type Lock interface {
	// Check fails if the lock has been lost.
	Check() error
	Release()
}

// Info describes an open database.
type Info struct {
	// Name is the target with any password removed.
	Name string
	// Identity is the same for each DB that this process has open on one database.
	Identity string
	// Instance is the same for two DBs that see the same tables, however their targets are spelled.
	Instance string
	// DriverName is the name by which sqlx knows the database.
	DriverName string
	// MaxColumns is the most columns that one SELECT may return.
	MaxColumns int
	// MaxTableColumns is the most that a table may have.
	MaxTableColumns int
	// ReplacesInPlace says that a table can be given all new rows, and new indexes, with no
	// reader noticing before the commit, or an older snapshot after it.
	ReplacesInPlace bool
	// IsServer says that many transactions may write at once.
	IsServer bool
}

// Mode is the kind of a transaction.
type Mode int

// The kinds of transaction.
const (
	Snapshot  Mode = iota // reads one state of the database
	Write                 // holds the write lock
	Bulk                  // holds the write lock, and may replace tables
	Unordered             // writes only scratch tables, so need not exclude appends
	Aside                 // is a short write of rows that no append touches, so need not exclude appends

	Modes // how many there are
)

// IsShortWrite reports whether a transaction is part of a program's ordinary running, and not of its upkeep.
func (m Mode) IsShortWrite() bool { return m == Write || m == Aside }

// Tx is a transaction. Calls from several goroutines take turns. Its cursors end
// when it does.
type Tx interface {
	Querier
	Writer
	Inspector
	Definer
	Stager
	Corrector
	Readers
	Guest
	Auditor

	// SQL returns the connection, for a caller's own statements.
	SQL() (*sqlx.Conn, error)
	// Companion begins a snapshot on another connection, to put a second core to
	// work beside this transaction. It returns nil where that would not help.
	Companion(ctx context.Context) (Tx, error)
	// Hurry lets the commit travel with the last writes. That spares a round trip, but if the connection
	// is lost during those writes the outcome is unknown. So it is not for a transaction that has been idle.
	Hurry()
	// Commit ends the transaction. Once begun it is not cancelled.
	Commit() error
	// Rollback ends the transaction, unless it has ended.
	Rollback()
}

// Lender is a write transaction as a caller's own statements reach it.
type Lender interface {
	// Lend returns the connection, ready for a statement, which will see the rows of every record appended so far.
	Lend(query string) (*sqlx.Conn, error)
	// Ran follows a statement that has succeeded and left no result open, since it may have undone some records.
	Ran()
	// RefuseToEnd is for a caller who commits or rolls back. It returns why not, and fails the transaction,
	// since that caller would otherwise be wrong about its outcome.
	RefuseToEnd() error
}

// Readers keeps snapshots apart from a transaction that replaces or drops tables, in a database where
// an open snapshot would notice that. They meet at some table, which may be any.
type Readers interface {
	// JoinReaders comes before a transaction's first statement. A snapshot then waits while readers are excluded.
	JoinReaders(table string) error
	// ExcludeReaders waits for the snapshots that have joined, and shuts out others until the commit.
	ExcludeReaders(table string) error
}

// Querier runs queries. Other statements may run while their rows are read.
type Querier interface {
	Dialect
	// Query is for a result that is known to be small.
	Query(sql string, args ...data.Value) data.Rows
	// Stream is for a result of any size.
	Stream(sql string, args ...data.Value) data.Rows
	// Sweep is Stream for a pass over a whole table, or most of one. It may take longer to start. Text may
	// share memory with that of other rows, so a caller copies what it keeps.
	Sweep(sql string, args ...data.Value) data.Rows
	// Queue has some queries run by the next call of Send at the latest. They may travel with any statement
	// before that. read is given the rows of each in turn, and must run no statement.
	Queue(queries []Query, read func(i int, rows data.Rows) error) error
	// Send runs whatever is queued.
	Send() error
}

// QueryAll runs some queries in one round trip.
func QueryAll(db Querier, queries []Query, read func(i int, rows data.Rows) error) error {
	if err := db.Queue(queries, read); err != nil {
		return err
	}
	return db.Send()
}

// Query is a statement that returns rows.
type Query struct {
	SQL  string
	Args Args
}

// Finder is a Tx whose statements each cost a round trip, so that its lookups are worth gathering.
type Finder interface {
	// Find runs some searches in one round trip. It gives found each row, with the places of
	// its search and of the values that it has. No other statement may run meanwhile.
	Find(searches []Search, found func(search, values int, row []data.Value)) error
}

// Search looks for the rows of a table that have any of several values in some columns.
type Search struct {
	Table   *data.Shape
	Columns []int    // by their places
	Values  []string // each is packed, with a value for each column, and no NULL
}

// Dialect renders what each database spells in its own way.
type Dialect interface {
	// DecimalOrder renders an expression that compares and sorts by the value of a decimal one.
	DecimalOrder(expression string) string
	// MergesJoins reports whether a joined table may be read from its start, unless it is given bounds of its own.
	// Such a database takes its parameters in any order.
	MergesJoins() bool
}

// Writer changes rows. A write may be sent late, so its error may come from a later call.
type Writer interface {
	Exec(sql string, args ...data.Value) error
	Write(data.Change) error
}

// Inspector says what a database really holds.
type Inspector interface {
	// SchemaVersion changes with any DDL, where the database can tell.
	SchemaVersion() int64
	// Occupied reports whether the database is a file with anything in it.
	Occupied() (bool, error)
	// Inspect describes whatever has one of these names.
	Inspect(names ...string) (map[string]*Table, error)
	// Scan reads some columns of a table, in any order. It reads the table itself, not an index.
	Scan(table *Table, columns []string) data.Rows
	// Tables lists whatever holds rows in the store's part of the database, whoever made it.
	Tables() ([]string, error)
	// Scratch lists whatever rebuilds have made for themselves, and not yet dropped.
	Scratch() ([]string, error)
	// Verify checks a table's pages and indexes, and lists what is wrong.
	Verify(table string) ([]Fault, error)
	// Orphans counts the rows whose foreign keys into these tables lead nowhere.
	Orphans(tables []string) ([]Orphans, error)
}

// Fault is damage that Verify found.
type Fault struct {
	Pages  bool // to the table's pages, rather than to an index's entries
	Detail string
}

// Orphans counts the rows of Table that refer to no row of Parent.
type Orphans struct {
	Table, Parent string
	Rows          int64
}

// AddIndexes gives a table each of its declared indexes.
func AddIndexes(to Definer, table *data.Shape) error {
	for _, columns := range table.Indexes {
		if err := to.AddIndex(table, columns); err != nil {
			return err
		}
	}
	return nil
}

// Definer makes and removes tables.
type Definer interface {
	// Create makes a table and its indexes.
	Create(*data.Shape) error
	// Seal makes a history table refuse updates and deletes, if it does not already.
	Seal(*data.Shape) error
	AddColumn(table string, column data.Column) error
	AddIndex(table *data.Shape, columns []string) error
	DropIndex(name string) error
	// PlanForGrowth stops the database from planning as if a table were still tiny.
	PlanForGrowth(table string) error
	// Drop removes a table, if it exists.
	Drop(table string) error
}
