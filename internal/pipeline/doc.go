// Package pipeline runs the stages of a replay on goroutines of their own, so that
// reading, folding and writing can each take a core. Every goroutine that it starts
// has ended by the time that its function returns, even after a panic.
//
// # Every goroutine of a store
//
//   - The caller's, or that of its group's leader. Owns: the session, the pass, the handlers and Options.Progress.
//   - Read-ahead. Owns: a cursor, which it steps some pages ahead. Started by: pipeline.ReadAhead.
//   - Write-behind. Owns: the sink of a plain rebuild or a comparison. Started by: pipeline.WriteBehind.
//   - The stored side of the diffs. Owns: the scans of the stored tables, and their sums and sorts. Started by:
//     pipeline.Beside.
//   - A plain rebuild's diffs. Owns: each table in turn, while earlier ones are loaded. Started by:
//     pipeline.Ahead.
//   - A comparison's checks. Owns: a snapshot of its own, on SQLite. Started by: pipeline.Beside.
//   - A worker's two. Own: its input and its output. A third waits for it to exit. Started by: package worker.
//   - A store's listener, and one for a log in another database. Owns: a connection, while someone waits for a
//     commit. Started by: wake.Hub.
//   - One for each borrowed PostgreSQL connection. Owns: its loan from database/sql. Started by:
//     postgres/borrow.go.
//   - A store's heartbeat. Owns: its lease, if it runs side by side. Started by: rebuild.StartHeartbeat.
//   - An import's parser. Owns: the file being read. Started by: bus.Import.
//
// The first seven end before their operation returns. A batch belongs to whoever it was last sent to. Calls on one
// backend.Tx take turns, so stages may share it. A plain rebuild on SQLite reads on a second connection, which
// sees the same history because the first holds the write lock. An append starts no goroutine.
package pipeline
