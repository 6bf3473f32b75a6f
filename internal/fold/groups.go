package fold

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/table"
)

// groups indexes an overlay's rows by each list of columns that has been listed by. So a listing
// never walks over other rows, or deleted ones. The zero value is empty.
type groups struct{ groupings []*grouping }

// grouping holds the keys of the rows that have each combination of values in some columns.
type grouping struct {
	columns []int
	keys    map[string]map[string]struct{}
}

// update notes that a key's row has changed. An empty row is none.
func (gs *groups) update(key, before, after string) {
	for _, g := range gs.groupings {
		g.update(key, before, after)
	}
}

func (g *grouping) update(key, before, after string) {
	from, to := data.Pick(before, g.columns), data.Pick(after, g.columns)
	if from == to && (before == "") == (after == "") {
		return
	}
	delete(g.keys[from], key)
	if len(g.keys[from]) == 0 {
		delete(g.keys, from)
	}
	if after == "" {
		return
	}
	// The copies keep no dead row's memory alive.
	if g.keys[to] == nil {
		g.keys[strings.Clone(to)] = map[string]struct{}{}
	}
	g.keys[to][strings.Clone(key)] = struct{}{}
}

// keys returns in order the keys of the rows that have some packed values in a lookup's columns. The
// first listing by those columns goes through all, which gives each key with its row.
func (gs *groups) keys(by *table.Lookup, values string, all iter.Seq2[string, string]) []string {
	columns := by.Columns
	i := slices.IndexFunc(gs.groupings, func(g *grouping) bool { return slices.Equal(g.columns, columns) })
	if i < 0 {
		i = len(gs.groupings)
		gs.groupings = append(gs.groupings, &grouping{columns: columns, keys: map[string]map[string]struct{}{}})
		for key, row := range all {
			gs.groupings[i].update(key, "", row)
		}
	}
	return slices.SortedFunc(maps.Keys(gs.groupings[i].keys[values]), by.Table.Shape.CompareKeys)
}
