// Package backend is the seam between the engine and a database. It names bulk
// operations, so that each database does them its own best way.
//
// Statements that cross the seam number their parameters $1, $2 and so on, in
// the order of first use, which both databases read alike.
package backend

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/refold/refold/internal/data"
)

// Config says how to open a database.
type Config struct {
	Target   string
	ReadOnly bool
	Create   bool // a missing file may be created
	Relaxed  bool // a commit need not wait for the disk
	Timeout  time.Duration
	Before   Hook // or nil
}

// Hook sees each statement before it runs, and fails it by returning an error.
type Hook func(sql string) error

// Announce passes a statement to Before.
func (c *Config) Announce(sql string) error {
	if c.Before == nil {
		return nil
	}
	return c.Before(sql)
}

// Driver opens a database.
type Driver func(context.Context, Config) (DB, error)

// Mode is the kind of a transaction.
type Mode int

// The kinds of transaction.
const (
	Snapshot  Mode = iota // reads one state of the database
	Write                 // holds the write lock
	Bulk                  // holds the write lock, and may replace tables
	Unordered             // writes only scratch tables, so need not exclude appends
)

// DB is an open database. It is safe for concurrent use.
type DB interface {
	// Name is the target with any password removed.
	Name() string
	// DriverName is the name by which sqlx knows the database.
	DriverName() string
	// MaxColumns is the most columns that one SELECT may return.
	MaxColumns() int
	// Begin starts a transaction, which ctx governs up to its commit.
	Begin(ctx context.Context, mode Mode) (Tx, error)
	// Prepare readies the database to hold a history of the engine's own.
	Prepare(ctx context.Context) error
	// LockRebuild excludes other rebuilds until release, or until this process
	// ends.
	LockRebuild(ctx context.Context) (release func(), err error)
	// Shrink gives back the space that a rebuild's journal took, and reports
	// whether a reader prevented that.
	Shrink(ctx context.Context) (kept bool)
	// Listen calls wake whenever the database may have changed, until ctx ends.
	Listen(ctx context.Context, wake func())
	Close() error
}

// Querier runs queries. Other statements may run while their rows are read.
type Querier interface {
	// Query is for a result that is known to be small.
	Query(sql string, args ...data.Value) data.Rows
	// Stream is for a result of any size.
	Stream(sql string, args ...data.Value) data.Rows
}

// Tx is a transaction. Calls from several goroutines take turns. A write may be
// sent late, so its error may come from a later call.
type Tx interface {
	Querier
	Exec(sql string, args ...data.Value) error
	Write(data.Change) error
	// SQL returns the connection, for a caller's own statements.
	SQL() (*sqlx.Conn, error)
	// Commit ends the transaction. Once begun it is not cancelled.
	Commit() error
	// Rollback ends the transaction, unless it has ended.
	Rollback()

	// SchemaVersion changes with any DDL, where the database can tell.
	SchemaVersion() int64
	// Sharable reports whether a snapshot should be opened beside this
	// transaction to put a second core to work.
	Sharable() bool
	// Occupied reports whether the database is a file with anything in it.
	Occupied() (bool, error)
	// Inspect describes whatever has one of these names.
	Inspect(names ...string) (map[string]*Table, error)
	// ColumnType is the type that Inspect reports for a column that Create made.
	ColumnType(data.Type) string
	// ByteOrder is the collation under which text orders by bytes.
	ByteOrder() string
	// Verify checks a table's pages and indexes, and lists what is wrong.
	Verify(table string) ([]Fault, error)
	// Orphans counts the rows whose foreign keys into these tables lead nowhere.
	Orphans(tables []string) ([]Orphans, error)

	// Create makes a table and its indexes.
	Create(*data.Shape) error
	// Seal makes a history table refuse updates and deletes.
	Seal(*data.Shape) error
	AddColumn(table string, column data.Column) error
	AddIndex(table *data.Shape, columns []string) error
	// Drop removes a table, if it exists.
	Drop(table string) error

	// Stage makes the empty table that a rebuild loads, and sets s.Load.
	Stage(s *Stage) error
	// Track and then Narrow do ahead of time what would make the Publish of an
	// online rebuild slow. Narrow runs in an Unordered transaction.
	Track(s *Stage) error
	Narrow(s *Stage) error
	// Publish gives the live table the staged rows. An application's views,
	// indexes, triggers, grants and foreign keys on it stay.
	Publish(s *Stage) error
}

// Stage is one table of a rebuild, from its creation to its publication.
type Stage struct {
	Table    *data.Shape
	Existing *Table // the live table, or nil
	Online   bool
	// Scratch is two unused table names. An online rebuild drops them afterwards.
	Scratch [2]string
	// Load is the table to write the rows to.
	Load *data.Shape
	// Restore is the back end's own: statements that Stage leaves for Publish.
	Restore []string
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

// The failures that callers tell apart.
var (
	ErrNotFound       = errors.New("no such store")
	ErrLocked         = errors.New("the database stayed locked")
	ErrCorrupt        = errors.New("the database is damaged")
	ErrUnavailable    = errors.New("the database cannot be reached")
	ErrUnknownOutcome = errors.New("the outcome of the commit is unknown")
	ErrEnded          = errors.New("the transaction has ended; use a Tx or a Snapshot only inside its function")
	ErrOutdated       = errors.New("a table is not as it was")
)

// Sleep waits for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// Locked reports a lock that was not had within the timeout.
func Locked(timeout time.Duration) error {
	return fmt.Errorf("%w for %s, by another writer or a rebuild; the transaction did not happen, so it is safe to retry", ErrLocked, timeout)
}
