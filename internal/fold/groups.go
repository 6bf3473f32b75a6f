package fold

import (
	"encoding/binary"
	"iter"
	"math"
	"slices"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/spill"
	"github.com/refold/refold/internal/table"
)

// groups indexes an overlay's rows by each list of columns that has been listed by. So a listing
// never walks over other rows. The zero value is empty, and has no limit on its memory.
type groups struct {
	memory    *spill.Budget
	groupings []*grouping
}

// grouping holds the keys of the rows that have each combination of values in some columns.
//
// A group is a log, to which a key is added when it joins and again when it leaves. So a change
// touches only the log's end, however large the group is and wherever the rest of it lies. The end is stored
// under the group's values, and each full part before it under those and its number.
type grouping struct {
	by      *table.Lookup
	logs    *spill.Set
	scratch []byte
}

// logEnd is the last part of a group's log.
type logEnd struct {
	members, mentions, parts uint64
	keys                     []byte // each after its length
}

const logPartBytes = 256

// update notes that a key's row has changed. An empty row is none.
func (gs *groups) update(key, before, after string) {
	for _, g := range gs.groupings {
		g.update(key, before, after)
	}
}

// keys returns in order the keys of the rows that have some packed values in a lookup's columns. The
// first listing by those columns goes through all, which gives each key with its row.
func (gs *groups) keys(by *table.Lookup, values string, all iter.Seq2[string, string]) []string {
	i := slices.IndexFunc(gs.groupings, func(g *grouping) bool { return slices.Equal(g.by.Columns, by.Columns) })
	if i < 0 {
		if gs.memory == nil {
			gs.memory = spill.NewBudget(math.MaxInt64)
		}
		i = len(gs.groupings)
		gs.groupings = append(gs.groupings, &grouping{by: by, logs: gs.memory.NewSet()})
		for key, row := range all {
			gs.groupings[i].update(key, "", row)
		}
	}
	g := gs.groupings[i]
	return g.members(values, g.readEnd(values))
}

func (g *grouping) update(key, before, after string) {
	from, to := data.Pick(before, g.by.Columns), data.Pick(after, g.by.Columns)
	if from == to && (before == "") == (after == "") {
		return
	}
	if before != "" {
		g.leave(from, key)
	}
	if after != "" {
		end := g.readEnd(to)
		end.members++
		g.mention(to, &end, key)
		g.writeEnd(to, end)
	}
}

// leave writes the log afresh once most of it is about keys that have left.
func (g *grouping) leave(values, key string) {
	end := g.readEnd(values)
	end.members--
	g.mention(values, &end, key)
	if end.mentions > 2*end.members {
		members := g.members(values, end)
		for part := range end.parts {
			g.logs.Remove(g.partKey(values, part))
		}
		end = logEnd{members: end.members}
		for _, member := range members {
			g.mention(values, &end, member)
		}
	}
	g.writeEnd(values, end)
}

func (g *grouping) mention(values string, end *logEnd, key string) {
	if len(end.keys) >= logPartBytes {
		partKey := g.partKey(values, end.parts)
		g.put(append(partKey, end.keys...), len(partKey))
		end.parts++
		end.keys = nil
	}
	end.keys = append(binary.AppendUvarint(slices.Grow(end.keys, len(key)+2), uint64(len(key))), key...)
	end.mentions++
}

// members returns in order the keys that a log mentions an odd number of times.
func (g *grouping) members(values string, end logEnd) []string {
	mentioned := make([]string, 0, end.mentions)
	for part := range end.parts {
		mentioned = appendKeys(mentioned, g.get(g.partKey(values, part)))
	}
	mentioned = appendKeys(mentioned, end.keys)
	slices.SortFunc(mentioned, g.by.Table.Shape.CompareKeys)
	members := mentioned[:0]
	for _, key := range mentioned {
		if n := len(members); n > 0 && members[n-1] == key {
			members = members[:n-1]
		} else {
			members = append(members, key)
		}
	}
	return members
}

func appendKeys(keys []string, log []byte) []string {
	text := spill.Entry{Row: log}.Text()
	for at := 0; at < len(log); {
		length, n := binary.Uvarint(log[at:])
		at += n + int(length)
		keys = append(keys, text[at-int(length):at])
	}
	return keys
}

func (g *grouping) readEnd(values string) (end logEnd) {
	end.keys = g.get([]byte(values))
	for _, count := range [...]*uint64{&end.members, &end.mentions, &end.parts} {
		value, n := binary.Uvarint(end.keys)
		*count = value
		end.keys = end.keys[n:]
	}
	return end
}

func (g *grouping) writeEnd(values string, end logEnd) {
	if end.members == 0 {
		g.logs.Remove([]byte(values))
		return
	}
	row := g.scratch[:0]
	row = append(row, values...)
	for _, count := range [...]uint64{end.members, end.mentions, end.parts} {
		row = binary.AppendUvarint(row, count)
	}
	g.put(append(row, end.keys...), len(values))
}

// partKey is valid until the next use of the scratch memory.
func (g *grouping) partKey(values string, part uint64) []byte {
	g.scratch = binary.AppendUvarint(append(g.scratch[:0], values...), part)
	return g.scratch
}

func (g *grouping) get(key []byte) []byte {
	e := g.logs.Get(key)
	return e.Row[len(e.Key):]
}

func (g *grouping) put(row []byte, keyLen int) {
	g.logs.Put(spill.Entry{Key: row[:keyLen], Row: row})
	g.scratch = row
}
