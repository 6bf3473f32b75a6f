package table

import (
	"slices"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// Group names the rows of a table that have some packed values in a lookup's columns.
type Group struct {
	By     *Lookup
	Values string
}

// CanGather reports whether Gather can read the group. It cannot look for NULL.
func (g Group) CanGather() bool {
	for rest := g.Values; rest != ""; {
		var v data.Value
		v, rest = data.Unpack(rest)
		if v.Class == data.ClassNull {
			return false
		}
	}
	return g.Values != ""
}

// Gather reads the packed rows of some groups in one round trip. If they come to more than
// maxBytes, it returns none.
func Gather(from backend.Finder, groups []Group, maxBytes int) (map[Group][]string, error) {
	var lookups []*Lookup
	var searches []backend.Search
	found := make(map[Group][]string, len(groups))
	for _, g := range groups {
		i := slices.Index(lookups, g.By)
		if i < 0 {
			i = len(lookups)
			lookups = append(lookups, g.By)
			searches = append(searches, backend.Search{Table: g.By.Table.Shape, Columns: g.By.Columns})
		}
		searches[i].Values = append(searches[i].Values, g.Values)
		found[g] = nil
	}
	var packed []byte
	err := from.Find(searches, func(search, values int, row []data.Value) {
		packed = data.PackAll(packed[:0], row)
		maxBytes -= len(packed)
		if maxBytes >= 0 {
			g := Group{By: lookups[search], Values: searches[search].Values[values]}
			found[g] = append(found[g], string(packed))
		}
	})
	if err != nil || maxBytes < 0 {
		return nil, err
	}
	return found, nil
}
