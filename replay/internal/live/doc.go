// Package live folds records into the live tables: those that a transaction appends, and those that
// projections have missed. It also gives a caller's code its [View] of a transaction.
//
// # From Append to a row
//
//  1. Store.Write asks catalog.Database for a write transaction. That takes the write lock, and makes a Session,
//     which knows the head, the positions and the schema state.
//  2. live asks the planner. A superseded projection refuses the write. Unless Options.OnStale says otherwise, a
//     stale one ends the transaction, is rebuilt, and the write starts again. One that is behind is caught up from
//     the cursor.
//  3. Tx.Append gives the record to a history.Appender. The codecs pack its rows, which checks and normalises
//     them. They are unpacked again into the pass's current record, so handlers see just what a replay will.
//  4. Pass.Apply calls the handlers of that kind. State.Get reads through a cached overlay to the live table.
//     State.Put and Output.Add pack a row into the overlay.
//  5. Before the commit, or before a read that needs SQL, the appender and the overlays drain into Tx.Write. The
//     session moves the positions, the transaction commits, and those who wait for a commit are woken.
//
// # Groups and batches
//
// Store.Append and AppendUnless join a queue, and take turns to lead. A leader runs the steps above, and once it
// has the lock it takes along whoever is waiting.
//
//   - The members' conditions are checked in SQL. A member whose condition may pick an earlier member's record
//     waits for the next group.
//   - A member that a handler refuses is left out, and the rest are folded again. Nothing has been written by
//     then.
//   - If the transaction fails, the member that the error names goes again alone, or else they all go in halves.
//     One that is alone gets the error. Nobody goes again if the commit may have happened.
//
// On PostgreSQL, fold.LivePass.FoldBatch gathers the reads of a group or of a catch-up's page. A handler that
// wants a row which is not at hand is ended there. All that was missed is fetched in one round trip, the overlays
// are rolled back, and the batch is folded again.
//
// A catch-up folds on a snapshot. It then takes the write lock, and stores the rows if the generation and the
// positions are as they were. A subscription moves its position by compare-and-set. Both are safe beside an
// earlier release, which does all of that under the lock.
package live
