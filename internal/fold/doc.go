// Package fold is the engine's one loop. A [Pass] gives each record to the handlers of
// some projections. They write to an [Overlay] on each of their tables, and the overlays
// drain into a sink.
//
//	use                        overlays lie over  sink
//	append, import, catch-up   the live tables    the live tables
//	a rebuild that replaces    nothing            staged tables, loaded in key order
//	upgrade, comparison        nothing            a diff, which is then written or reported
//
// It works on shapes and packed rows, and knows neither SQL nor the catalog.
//
// A live pass reads through a cached overlay to the table. In a replay the overlays start empty, and never read
// the database. A carried overlay keeps its whole table until the end, and Inserts drains whenever it is full.
// Each row remembers the record that wrote it, which is how a duplicate or a difference gets its seq.
//
// What a pass folds is its Config, which gives each projection the seq to start after. Projections run in the
// order of that list, which has each after those that it consults. One that is there only to be consulted is
// silent: its rows go to no sink.
package fold
