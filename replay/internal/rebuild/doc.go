// Package rebuild carries out the steps of a plan that replay history. A plain step runs in one
// transaction, and an online one in many short ones, beside writers. Either way readers see all the
// old rows or all the new.
//
// A table gets its rows in one of two ways. It is replaced: a staged table is loaded, and
// takes its place. Or it is corrected: its rows are diffed with the replay's, and only the
// differences are written.
//
// A trail is a table that triggers fill with the changes to a live one. Staged tables and trails are scratch
// tables.
//
// # An online rebuild
//
// online.go takes these steps. Writers, of this build or an older one, go on with the live tables until step 5.
//
//  1. It checks the live tables' pages, and stages the tables that will be replaced.
//  2. It replays to the head, a share of the records in each snapshot. Between snapshots it loads the staged
//     tables, in transactions of about 10 ms with a pause after each.
//  3. On SQLite it replaces after all a table that would need many corrections. For each other, it starts a trail,
//     and then diffs the table. Side by side, it then mirrors the tables that are to be kept.
//  4. It folds the records that writers have added, and reads the trails, until few are left. tail.go follows
//     every key that the replay or a writer has touched since the diff.
//  5. Under the write lock it checks that it still has the rebuild lock. It folds the last records, swaps in the
//     staged tables, writes the corrections and updates the catalog.
//  6. It drops the scratch tables. If it was killed, the next rebuild finds them by their names.
package rebuild
