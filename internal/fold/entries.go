package fold

import (
	"slices"

	"github.com/refold/refold/internal/data"
)

// entry is what an overlay knows of one key.
type entry struct {
	row    string // empty if there is none
	stored string // what the sink holds: a row, nothing, or unknown
	origin data.Origin
}

// unknown is what the live table holds under a key that was written without being
// read. No packed row equals it.
const unknown = "\xff"

// entries holds the entries of a State by key. The zero value is empty.
type entries struct {
	byKey map[string]*entry
	// groups indexes those that have a row by their first n key columns, for each n that
	// has been listed. So a listing never walks over deleted rows.
	groups map[int]map[string]map[string]*entry
}

func (es *entries) add(key string, e *entry) {
	if es.byKey == nil {
		es.byKey = map[string]*entry{}
	}
	es.byKey[key] = e
	if e.row != "" {
		es.join(key, e)
	}
}

// setRow gives a key's entry another row, or none.
func (es *entries) setRow(key string, e *entry, row string) {
	if e.row == "" && row != "" {
		es.join(key, e)
	} else if e.row != "" && row == "" {
		es.leave(key)
	}
	e.row = row
}

func (es *entries) join(key string, e *entry) {
	for n := range es.groups {
		es.addToGroup(n, key, e)
	}
}

func (es *entries) addToGroup(n int, key string, e *entry) {
	prefix := data.Leading(key, n)
	if es.groups[n][prefix] == nil {
		es.groups[n][prefix] = map[string]*entry{}
	}
	es.groups[n][prefix][key] = e
}

func (es *entries) leave(key string) {
	for n, groups := range es.groups {
		prefix := data.Leading(key, n)
		delete(groups[prefix], key)
		if len(groups[prefix]) == 0 {
			delete(groups, prefix)
		}
	}
}

// list returns in key order the rows whose first n columns are prefix.
func (es *entries) list(prefix string, n int) []string {
	if es.groups[n] == nil {
		es.index(n)
	}
	members := es.groups[n][prefix]
	rows := make([]string, 0, len(members))
	for _, e := range members {
		rows = append(rows, e.row)
	}
	slices.Sort(rows)
	return rows
}

// index starts grouping the entries by their first n key columns.
func (es *entries) index(n int) {
	if es.groups == nil {
		es.groups = map[int]map[string]map[string]*entry{}
	}
	es.groups[n] = map[string]map[string]*entry{}
	for key, e := range es.byKey {
		if e.row != "" {
			es.addToGroup(n, key, e)
		}
	}
}

// changes sorts the entries that differ from the sink's by what the sink must do.
type changes struct{ removed, changed, added data.Batch }

// take notes what the sink must do for a key, and counts that as done.
func (c *changes) take(from *entries, key string) {
	e := from.byKey[key]
	if e == nil {
		return
	}
	switch {
	case e.row == e.stored:
	case e.row == "":
		c.removed.Add([]byte(key), len(key), e.origin)
	case e.stored == "":
		c.added.Add([]byte(e.row), len(key), e.origin)
	default:
		c.changed.Add([]byte(e.row), len(key), e.origin)
	}
	e.stored = e.row
	if e.row == "" {
		delete(from.byKey, key)
	}
}

func (c *changes) send(b *buffer, sink data.Sink) error {
	if err := b.send(sink, data.Delete, &c.removed); err != nil {
		return err
	}
	if err := b.send(sink, data.Upsert, &c.changed); err != nil {
		return err
	}
	return b.send(sink, data.Insert, &c.added)
}
