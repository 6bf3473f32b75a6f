// Package plan chooses what to do to each projection, and how. [Decide] is the only place where
// that is chosen, and it is a pure function. Its callers state their cause, and carry out its steps.
//
// Decide takes facts and a request, and gives a plan.
//
//   - The facts are each projection's status, which it consults, and what the database can do.
//   - The request is a cause with its options. The causes are Write, Open, CatchUp, Rebuild and Erase. Creating a
//     store and copying one are a Rebuild of projections that have never been built.
//   - The plan is a list of steps, or a refusal. A step names its members, an action (Fold, Replay or Leave), and
//     the seq to stop at.
//
// live takes the steps that fold, and rebuild takes the others. Each decides again once it has its lock.
//
// When a step meets a bad record, its transaction rolls back. The caller tells the request's Trouble, and decides
// again. Each failure either changes the next plan or is the operation's error, which is why every operation ends.
//
// A vital member is one whose failure is that error, such as an inline projection in an upgrade. Any other is
// replayed up to its bad record. If that would take rows from it, it is left as it is, except by an erasure.
// Either way it gets a note, which the status shows.
//
// # Methods
//
// A rebuild replaces a table that is new or has a new shape. What it does with the others is its Method.
//
//   - Correct is always used on PostgreSQL, where an older snapshot would see no rows in a replaced table.
//   - CorrectIfQuick is for an upgrade on SQLite. Most change few rows, and a table in which many differ is
//     replaced after all.
//   - Replace is for an explicit rebuild on SQLite, since that also repairs indexes.
package plan
