// Package catalog relates a declared schema to what a database holds. It keeps the
// catalog and the positions, migrates the format, evolves history's tables, and says
// which projections are current. All SQL on the refold_ tables is here.
//
// A [Database] runs each transaction as a [Session], which knows all of that.
//
// A Session's parts are Positions, SkipList, Failures, Subscriptions, PassedOver, Register, Health (of history)
// and Roster (every build's projections). The catalog's generation is a number that changes when it does.
//
// # The stored document and positions
//
//   - tables, kinds: their shapes, and a digest of each declaration ever accepted, which tells an older build from
//     one that removed something.
//   - projections: version, stamp, superseded stamps, tables, and the skip list that it was built under.
//   - skipped, adopted: the skip list; whether the log is another program's.
//   - scratch: the tables that a rebuild of the first release has yet to drop.
//   - likenesses, dropped, a table's traits, a projection's details and leases: hints, such as those that catch a
//     changed meaning or a reused position; see document.go, traits.go and stamp.go in catalog.
//
// The position row with an empty projection name holds the generation: a revision that changes with the document. A
// row whose name has a comma is no projection's. subscription,NAME is a subscription's position, and failure,... has
// the seq and, as its fingerprint, the message of a failure. erasure,unscrubbed is there from an erasure's commit
// until the end of its scrub. The rows of the history NAME,running are leases, and those of NAME,passed are the
// records that single subscriptions pass over.
//
// # Twins
//
// A twin runs a projection's handlers over other tables, and newTwin makes every one. The catalog lists each as a
// projection of its own. TAG is a digest of a projection's name and stamp.
//
//   - Kept. Its name: NAME@TAG. When it is used: builds run side by side, and a later one has the declared tables.
//   - Deferred. Its name: NAME@deferred. When it is used: a deferred reader consults an inline projection, whose
//     own tables have moved on.
//   - Private. Its name: NAME@READER@TAG. When it is used: what a reader consults has gone on without it, as when
//     another build appends.
//
// The same constructor splits a projection that has external tables: one twin has the tables that refold keeps,
// and one those that it audits.
//
// A projection's placement says whether it works in kept tables, and whether it consults private twins.
// Session.Projections gives each in the placement that holds this build's rows, and Session.Locate does so for a
// table. All other code works on what it is given. Private twins are parts of their reader: they share its status
// and its steps, but each has its own position, since an earlier release can move the reader alone.
//
// To keep a superseded build's tables, a rebuild mirrors them into staged ones. An online one then follows each
// table's trail, so that the mirror equals the table at the switch, and takes its position.
//
// # A log beside the store
//
// A session reads history through Session.Log. That is its own transaction, unless the log is in another database,
// or the session writes and the log is on PostgreSQL. It is then a read-only snapshot. On PostgreSQL a session
// that will go on from its head first waits for the log's writers, and takes the head that it saw before that
// wait. A position's count of records is stored after its fingerprint.
//
// # The schema cache
//
// A session needs the catalog, the real tables' columns and indexes, and whether each projection's stamp and
// tables are as declared. Together they are a schemaState, which is too slow to load for each append. So Database
// keeps the last one, and never alters it.
//
// A session uses the cached state if two numbers are unchanged. One is SQLite's schema_version, which any DDL
// moves. The other is the catalog's generation, which is read with the positions. A session that edits the catalog
// loads a state of its own and does not share it, since it may yet roll back.
//
// PostgreSQL has no cheap sign of DDL. There a statement that misses a table or a column clears the cache. A
// status, a comparison and a rebuild always load afresh.
//
// The statement that reads the head also looks for the latest record that this store has seen. If that has gone,
// history went back, and the store fails with ErrReplaced. On SQLite each transaction also checks that the path
// still leads to the open file.
package catalog
