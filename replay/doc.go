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
// # Changing history's schema
//
// Old records must stay readable, so Open checks each change to your kinds and capabilities. It applies these:
//
//   - a new kind, capability, index or projection;
//   - a new capability of an existing kind, if that is Optional();
//   - a new column that is a pointer or has default=, or a new member of a JSON value;
//   - a required capability made Optional(). An older build that requires it is then refused.
//
// It applies these only if every stored row can still be read: a JSON tag such as ,string, another length of an
// array, a narrower integer, or another type that marshals itself. It does not check two changes that lose detail.
// A float32 rounds a stored float64, and inside JSON a value that was a nil pointer reads as zero.
//
// It refuses these:
//
//   - a column that is removed, renamed or retyped, or whose default= changes;
//   - a capability that a kind newly requires, or no longer has.
//
// For a refused change, keep the old field and add a column, a capability or a kind, which you can upcast to. An
// older build still opens the database after an addition, and its reports count the records of kinds that it does
// not know. Projection tables may change in any way, since they are rebuilt.
//
// # Hazards
//
// A Tx or a Snapshot, and any sequence read from it, ends when its function
// returns, and belongs to one goroutine. A Tx holds the database's one write lock,
// so keep it short, and never start another write from inside it.
package replay
