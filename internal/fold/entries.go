package fold

import "github.com/refold/refold/internal/data"

// entry is what an overlay knows of a key whose row the sink may lack.
type entry struct {
	row    string // empty if there is none
	stored string // what the sink holds: a row, nothing, or unknown
	origin data.Origin
}

// unknown is what the live table holds under a key that was written without being
// read. No packed row equals it.
const unknown = "\xff"

// sendEntries gives the sink the entries that differ from what it holds, and counts that as done.
func sendEntries(b *buffer, entries map[string]*entry, sink data.Sink) error {
	var removed, changed, added data.Batch
	for key, e := range entries {
		switch {
		case e.row == e.stored:
		case e.row == "":
			removed.Add([]byte(key), len(key), e.origin)
		case e.stored == "":
			added.Add([]byte(e.row), len(key), e.origin)
		default:
			changed.Add([]byte(e.row), len(key), e.origin)
		}
		e.stored = e.row
		if e.row == "" {
			delete(entries, key)
		}
	}
	if err := b.send(sink, data.Delete, &removed); err != nil {
		return err
	}
	if err := b.send(sink, data.Upsert, &changed); err != nil {
		return err
	}
	return b.send(sink, data.Insert, &added)
}
