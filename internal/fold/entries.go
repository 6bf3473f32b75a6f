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
	// groups indexes them by their first n key columns, for each n that has been listed.
	groups map[int]map[string]map[string]*entry
}

func (es *entries) add(key string, e *entry) {
	if es.byKey == nil {
		es.byKey = map[string]*entry{}
	}
	es.byKey[key] = e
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

func (es *entries) remove(key string) {
	delete(es.byKey, key)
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
		if e.row != "" {
			rows = append(rows, e.row)
		}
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
		es.addToGroup(n, key, e)
	}
}

// changes sorts the entries that differ from the sink's by what the sink must do.
type changes struct{ removed, changed, added data.Batch }

func (c *changes) add(key string, e *entry) {
	switch {
	case e.row == e.stored:
	case e.row == "":
		c.removed.Add([]byte(key), len(key), e.origin)
	case e.stored == "":
		c.added.Add([]byte(e.row), len(key), e.origin)
	default:
		c.changed.Add([]byte(e.row), len(key), e.origin)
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
