// Package replay is the store: it appends records, keeps projections in step with
// them, rebuilds them, and proves that they match their history.
//
// A [Schema] lists kinds and projections, and [Open] gives a [Store] of them, on
// a SQLite file or, with package postgres, a PostgreSQL database. [Store.Read] runs a
// [Snapshot], and [Store.AppendUnless] appends what was decided in one. [Store.Write]
// runs a [Tx], which reads, decides and appends under the write lock.
// [Store.Rebuild] replays history into the projections' tables, and
// [Store.Compare] replays it beside them and reports each difference.
//
// # Guarantees
//
// History is append-only, and the database enforces that. A record commits
// together with its projected rows. A rebuild becomes visible in one transaction.
// Rows do not outlive the code that made them: see [State] and [Options].
//
// # Hazards
//
// A Tx or a Snapshot, and any sequence read from it, ends when its function
// returns, and belongs to one goroutine. A Tx holds the database's one write lock,
// so keep it short, and never start another write from inside it.
package replay
