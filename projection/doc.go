// Package projection is what a projection's author sees. A projection is a fold
// over history into tables.
//
// [New] declares a [Projection] by a function that fills in a [Plan]: [Read] gives
// an [Input] for a capability, [Keep] gives the [State] of a table that is read
// and updated, [Emit] gives the [Output] of an insert-only table, and [Plan.On]
// handles a kind. From that, the engine knows which tables to join, which kinds to
// read and which tables the projection owns.
//
// A handler is written once. In a live append its state is stored: Get reads the
// table inside the append's transaction. In a rebuild or a comparison it is
// carried from record to record, and written once.
//
// # Hazards
//
// A handler may depend on nothing but its record, its own tables and those that it
// declares with [Consult]: not on the
// clock, a captured variable, a random number or the order of a map. Package
// replaytest catches those. It must accept every old record for ever, so business
// rules belong in the write transaction, and a handler fails only on history that
// makes no sense.
//
// The methods of State, Output and Input return no errors. If one fails it ends
// the handler there, and the append or the replay fails with the cause. They work
// only inside a handler.
package projection
