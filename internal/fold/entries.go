package fold

import (
	"maps"
	"slices"
	"strings"

	"github.com/refold/refold/internal/data"
)

// entry is what an overlay knows of a key whose row the sink may lack.
type entry struct {
	row    string // empty if there is none
	stored string // what the sink holds: a row, nothing, or unknown
	origin data.Origin
}

// unknown is what the live table holds under a key that was written without being
// read. No packed row equals it.
const unknown = "\xff"

// changedColumns returns the columns in which the row differs from the stored one, if that is known.
func (e *entry) changedColumns() data.ColumnSet {
	if e.stored == unknown {
		return ""
	}
	return data.Differing(e.stored, e.row)
}

// sendEntries gives the sink the entries that differ from what it holds, and counts that as done.
// narrow, unless it is nil, says which columns of a stored row an entry changes.
func sendEntries(b *buffer, entries map[string]*entry, narrow func(*entry) data.ColumnSet, sink data.Sink) error {
	var removed, added data.Batch
	changed := map[data.ColumnSet]*data.Batch{}
	for key, e := range entries {
		switch {
		case e.row == e.stored:
		case e.row == "":
			removed.Add([]byte(key), len(key), e.origin)
		case e.stored == "":
			added.Add([]byte(e.row), len(key), e.origin)
		default:
			var columns data.ColumnSet
			if narrow != nil {
				columns = narrow(e)
			}
			if changed[columns] == nil {
				changed[columns] = new(data.Batch)
			}
			changed[columns].Add([]byte(e.row), len(key), e.origin)
		}
		e.stored = e.row
		if e.row == "" {
			delete(entries, key)
		}
	}
	if err := b.send(sink, data.Delete, &removed); err != nil {
		return err
	}
	if err := sendChanged(b.table.Shape, changed, sink); err != nil {
		return err
	}
	if added.Len() == 0 {
		return nil
	}
	return sink(data.Change{Table: b.table.Shape, Op: data.Insert, Rows: &added, Fresh: true})
}

// sendChanged sends batches of rows in the order of their first keys, so that the order is the same each time.
func sendChanged(table *data.Shape, changed map[data.ColumnSet]*data.Batch, sink data.Sink) error {
	for _, rows := range changed {
		rows.Sort()
	}
	byFirstKey := func(a, b data.ColumnSet) int { return strings.Compare(changed[a].Key(0), changed[b].Key(0)) }
	for _, columns := range slices.SortedFunc(maps.Keys(changed), byFirstKey) {
		if err := sink(data.Change{Table: table, Op: data.Upsert, Rows: changed[columns], Only: columns}); err != nil {
			return err
		}
	}
	return nil
}
