// Package postgres is refold's PostgreSQL back end, on pgx. It is a package of its
// own so that a program which uses only SQLite links no pgx.
//
// Pass [Backend] in replay.Options, and a postgres:// URL works wherever a path
// does, with the same declarations, handlers and guarantees. The usual PG*
// variables and search_path apply, and no error or log shows a password. To use a
// pool of your own instead, pass [Pool] or [DB].
//
// # Round trips
//
// An append takes two: one for the lock, and one for the writes and the commit. A Write commits in a third. Each
// row or listing that a handler reads takes one more. Appends that share a transaction, or a catch-up, read
// together all that their handlers want at one step.
//
// A store's writers queue within the process. At most 16 of its readers hold a connection at once, and max_readers
// in the URL changes that. LISTEN wakes a watcher, which also looks once a second. After a lost connection it
// resumes with nothing missed. On a standby it only looks.
//
// # Settings and columns
//
// Your own SQL runs under your connection's settings, such as search_path and statement_timeout. refold's
// statements run under its own, which end with the transaction. Triggers that those statements fire see dates in
// ISO style. The server's idle-in-transaction timeout applies only to ordinary writes, where it frees the lock of
// a writer that hangs.
//
// Text has the C collation, so keys order by their bytes. Times are bigint microseconds and JSON is text, unless a
// field is tagged native. Open refuses a column that has a system column's name, such as xmin.
//
// # Hazards
//
// Writers take turns under one lock that is held until commit, which is what makes
// seq order commit order. A connection lost during a commit is
// replay.ErrUnknownOutcome: retry with the same key or operation id, or with AppendUnless
// and a query that picks the record itself. Plain SQL uses $1 placeholders, and a statement that
// fails aborts its transaction.
package postgres
