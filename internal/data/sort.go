package data

import (
	"cmp"
	"slices"
	"strings"
)

// Sort puts the rows in key order, and rows with one key in the order added.
func (b *Batch) Sort() {
	if !b.unsorted {
		return
	}
	b.unsorted = false
	groups, groupOf, few := b.groupByLeadingColumn()
	if few {
		b.sortByGroup(groups, groupOf)
	} else {
		slices.SortFunc(b.refs, b.compare)
	}
}

func (b *Batch) compare(x, y ref) int {
	if order := strings.Compare(b.key(x), b.key(y)); order != 0 {
		return order
	}
	return cmp.Compare(x.start, y.start)
}

// group is the rows of a batch that have one value in their leading column.
type group struct {
	value, lastKey    string
	unsorted          bool
	rows, bytes       int
	nextRow, nextByte int // where its next row goes
}

// groupByLeadingColumn returns the groups, and the index of each row's group. It
// gives up if the groups are too small for sorting by them to pay.
func (b *Batch) groupByLeadingColumn() (groups []*group, groupOf []int32, few bool) {
	byValue := map[string]int32{}
	groupOf = make([]int32, len(b.refs))
	for i, r := range b.refs {
		key := b.key(r)
		value := Leading(key, 1)
		id, seen := byValue[value]
		if !seen {
			if len(groups) >= len(b.refs)/8 {
				return nil, nil, false
			}
			id = int32(len(groups))
			byValue[value] = id
			groups = append(groups, &group{value: value})
		}
		groupOf[i] = id
		g := groups[id]
		g.unsorted = g.unsorted || key < g.lastKey
		g.lastKey = key
		g.rows++
		g.bytes += int(r.size)
	}
	return groups, groupOf, true
}

// sortByGroup is a counting sort. Rows arrive in seq order, so under a key such as
// (agent, seq) each group is sorted already. It moves the rows' bytes too, so that
// they are then read in order.
func (b *Batch) sortByGroup(groups []*group, groupOf []int32) {
	inOrder := slices.SortedFunc(slices.Values(groups), func(x, y *group) int { return strings.Compare(x.value, y.value) })
	rows, size := 0, 0
	for _, g := range inOrder {
		g.nextRow, g.nextByte = rows, size
		rows += g.rows
		size += g.bytes
	}

	refs := make([]ref, rows)
	bytes := make([]byte, size)
	for i, r := range b.refs {
		g := groups[groupOf[i]]
		copy(bytes[g.nextByte:], b.bytes[r.start:r.start+int(r.size)])
		r.start = g.nextByte
		refs[g.nextRow] = r
		g.nextRow++
		g.nextByte += int(r.size)
	}
	b.refs, b.bytes = refs, bytes

	for _, g := range inOrder {
		if g.unsorted {
			slices.SortFunc(refs[g.nextRow-g.rows:g.nextRow], b.compare)
		}
	}
}
