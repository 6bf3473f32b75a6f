package projection

import (
	"slices"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/link"
)

// stateOverlay is the rows of a State, packed. Over the live tables it holds what
// one transaction has read or written. With no base it holds every row.
type stateOverlay struct {
	env     *link.Env
	plan    *Plan
	table   link.Table
	entries map[string]*entry
	// groups indexes entries by their first n key columns, for each n that has
	// been listed.
	groups  map[int]map[string]*group
	removed data.Batch // keys that carried state dropped, if the pass asks
	size    int        // bytes of rows
}

type entry struct {
	row    string // empty if there is none
	stored string // what the sink holds: a row, nothing, or unknown
	from   data.Origin
}

// unknown is what the live table holds under a key that was written without being
// read. No packed row equals it.
const unknown = "\xff"

type group struct {
	members map[string]*entry
	loaded  bool // members include the base's
}

func (o *stateOverlay) carried() bool { return o.env.Base == nil }

func (o *stateOverlay) add(key string, e *entry) *entry {
	if o.entries == nil {
		o.entries = map[string]*entry{}
	}
	o.entries[key] = e
	for n := range o.groups {
		o.group(data.Leading(key, n), n).members[key] = e
	}
	o.grow(len(e.row))
	return e
}

func (o *stateOverlay) grow(bytes int) {
	if o.size += bytes; !o.carried() && o.full() {
		o.env.Full = true
	}
}

func (o *stateOverlay) full() bool {
	const perEntry = 128
	return len(o.entries) >= o.env.BufferRows || o.size+len(o.entries)*perEntry >= maxBuffer
}

func (o *stateOverlay) group(prefix string, n int) *group {
	g := o.groups[n][prefix]
	if g == nil {
		g = &group{members: map[string]*entry{}}
		o.groups[n][prefix] = g
	}
	return g
}

func (o *stateOverlay) Get(key string) (string, error) { return o.get([]byte(key)) }

func (o *stateOverlay) get(key []byte) (string, error) {
	if e := o.entries[string(key)]; e != nil {
		return e.row, nil
	}
	if o.carried() {
		return "", nil
	}
	e := &entry{}
	for row, err := range o.table.Stored(o.env.Base, string(key)) {
		if err != nil {
			return "", err
		}
		e.row, e.stored = row, row
	}
	return o.add(string(key), e).row, nil
}

func (o *stateOverlay) put(row string, keyLen int) {
	e := o.entries[row[:keyLen]]
	if e == nil {
		e = &entry{stored: unknown}
		if o.carried() {
			e.stored = ""
		}
		o.add(row[:keyLen], e)
	}
	o.grow(len(row) - len(e.row))
	e.row, e.from = row, o.env.Record.Origin
}

func (o *stateOverlay) remove(key []byte) {
	switch e := o.entries[string(key)]; {
	case e == nil && o.carried():
	case e == nil:
		o.add(string(key), &entry{stored: unknown, from: o.env.Record.Origin})
	case e.stored != "" || !o.carried():
		e.row, e.from = "", o.env.Record.Origin
	default:
		o.forget(string(key))
		if o.env.Removals {
			o.removed.Add(key, len(key), o.env.Record.Origin)
			o.env.Full = o.env.Full || full(&o.removed, o.env)
		}
	}
}

func (o *stateOverlay) forget(key string) {
	delete(o.entries, key)
	for n, groups := range o.groups {
		prefix := data.Leading(key, n)
		if delete(groups[prefix].members, key); len(groups[prefix].members) == 0 {
			delete(groups, prefix)
		}
	}
}

func (o *stateOverlay) List(prefix string, n int) ([]string, bool, error) {
	if o.groups[n] == nil {
		if o.groups == nil {
			o.groups = map[int]map[string]*group{}
		}
		o.groups[n] = map[string]*group{}
		for key, e := range o.entries {
			o.group(data.Leading(key, n), n).members[key] = e
		}
	}
	if o.carried() && o.groups[n][prefix] == nil {
		return nil, true, nil
	}
	g := o.group(prefix, n)
	if !g.loaded && !o.carried() {
		for row, err := range o.table.Stored(o.env.Base, prefix) {
			if err != nil {
				return nil, true, err
			}
			if key := data.Leading(row, o.table.Shape().Keys); o.entries[key] == nil {
				o.add(key, &entry{row: row, stored: row})
			}
		}
		g.loaded = true
	}
	rows := make([]string, 0, len(g.members))
	for _, e := range g.members {
		if e.row != "" {
			rows = append(rows, e.row)
		}
	}
	slices.Sort(rows)
	return rows, true, nil
}

// Drain sends the rows that differ from the sink's. Carried state waits for the
// end of the pass, so that each row is written once.
func (o *stateOverlay) Drain(sink data.Sink, all bool) error {
	send := func(op data.Op, rows *data.Batch) error {
		if rows.Len() == 0 {
			return nil
		}
		return sink(data.Change{Table: o.table.Shape(), Op: op, Rows: rows.Take()})
	}
	if !all && (o.carried() || !o.full()) {
		if full(&o.removed, o.env) {
			return send(data.Delete, &o.removed)
		}
		return nil
	}
	var added, changed data.Batch
	for key, e := range o.entries {
		switch {
		case e.row == e.stored:
		case e.row == "":
			o.removed.Add([]byte(key), len(key), e.from)
		case e.stored == "":
			added.Add([]byte(e.row), len(key), e.from)
		default:
			changed.Add([]byte(e.row), len(key), e.from)
		}
		if e.stored = e.row; e.row == "" && o.carried() {
			o.forget(key)
		}
	}
	if !o.carried() {
		o.entries, o.groups, o.size = nil, nil, 0
	}
	if err := send(data.Delete, &o.removed); err != nil {
		return err
	}
	if err := send(data.Upsert, &changed); err != nil {
		return err
	}
	return send(data.Insert, &added)
}
