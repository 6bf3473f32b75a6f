package data

import (
	"cmp"
	"slices"
	"strings"
	"unsafe"
)

// Origin names the record that wrote a row: its seq, and its kind's place in
// the schema.
type Origin struct {
	Seq  int64
	Kind uint16
}

// Batch is packed rows of one table. It holds no pointers, so the garbage
// collector never walks it. The strings that it returns are valid until Take.
// The zero Batch is empty.
type Batch struct {
	bytes    []byte
	refs     []ref
	unsorted bool
}

type ref struct {
	seq    int64
	start  int
	size   uint32
	keyLen uint16
	kind   uint16
}

// Add copies a packed row, whose first keyLen bytes are its key.
func (b *Batch) Add(row []byte, keyLen int, from Origin) {
	if n := len(b.refs); n > 0 && !b.unsorted {
		b.unsorted = b.Key(n-1) > string(row[:keyLen])
	}
	b.refs = append(room(b.refs, 1), ref{from.Seq, len(b.bytes), uint32(len(row)), uint16(keyLen), from.Kind})
	b.bytes = append(room(b.bytes, len(row)), row...)
}

// room doubles a slice that cannot take n more. append would add only a quarter, and
// so copy a buffer five times over while it fills.
func room[T byte | ref](s []T, n int) []T {
	if len(s)+n <= cap(s) {
		return s
	}
	return slices.Grow(s, max(n, len(s)))
}

// Take returns the rows in key order, and leaves b empty. If more will follow, b
// keeps room for as many again.
func (b *Batch) Take(more bool) *Batch {
	taken := *b
	switch moved := taken.sort(); {
	case !more:
		*b = Batch{}
	case moved:
		*b = Batch{bytes: b.bytes[:0], refs: b.refs[:0]}
	default:
		*b = Batch{bytes: make([]byte, 0, len(b.bytes)+len(b.bytes)/16), refs: make([]ref, 0, len(b.refs)+len(b.refs)/16)}
	}
	return &taken
}

// Len returns the number of rows.
func (b *Batch) Len() int { return len(b.refs) }

// Size returns the bytes of memory that the rows take.
func (b *Batch) Size() int { return len(b.bytes) + len(b.refs)*int(unsafe.Sizeof(ref{})) }

// Sorted reports whether the rows are in key order.
func (b *Batch) Sorted() bool { return !b.unsorted }

// Row returns row i.
func (b *Batch) Row(i int) string { return unsafe.String(&b.bytes[b.refs[i].start], b.refs[i].size) }

// Key returns the key of row i.
func (b *Batch) Key(i int) string { return b.key(b.refs[i]) }

// Origin returns the record that wrote row i.
func (b *Batch) Origin(i int) Origin { return Origin{b.refs[i].seq, b.refs[i].kind} }

// Slice returns rows i to j, sharing their memory.
func (b *Batch) Slice(i, j int) *Batch { return &Batch{b.bytes, b.refs[i:j], b.unsorted} }

func (b *Batch) key(r ref) string { return unsafe.String(&b.bytes[r.start], r.keyLen) }

// sort puts the rows in key order, and rows with one key in the order added. It
// reports whether it moved them to new memory.
func (b *Batch) sort() (moved bool) {
	if b.unsorted {
		if moved = b.sortByGroup(); !moved {
			slices.SortFunc(b.refs, b.compare)
		}
	}
	b.unsorted = false
	return moved
}

func (b *Batch) compare(x, y ref) int {
	if order := strings.Compare(b.key(x), b.key(y)); order != 0 {
		return order
	}
	return cmp.Compare(x.start, y.start)
}

// sortByGroup sorts by counting the values of the leading key column. Rows arrive
// in seq order, so under a key such as (agent, seq) each group is sorted already.
// It moves their bytes too, so that they are then read in order. It gives up where
// that column has too many values for this to pay.
func (b *Batch) sortByGroup() bool {
	type group struct {
		value, lastKey string
		unsorted       bool
		rows, bytes    int // its size, and then where its next row goes
	}
	var groups []*group
	byValue := map[string]int32{}
	member := make([]int32, len(b.refs))
	for i, r := range b.refs {
		key := b.key(r)
		value := Leading(key, 1)
		id, seen := byValue[value]
		if !seen {
			if len(groups) >= len(b.refs)/8 {
				return false
			}
			id = int32(len(groups))
			byValue[value], groups = id, append(groups, &group{value: value})
		}
		g := groups[id]
		g.unsorted = g.unsorted || key < g.lastKey
		member[i], g.lastKey, g.rows, g.bytes = id, key, g.rows+1, g.bytes+int(r.size)
	}
	inOrder := slices.SortedFunc(slices.Values(groups), func(x, y *group) int { return strings.Compare(x.value, y.value) })
	rows, size := 0, 0
	for _, g := range inOrder {
		g.rows, g.bytes, rows, size = rows, size, rows+g.rows, size+g.bytes
	}
	refs, bytes := make([]ref, rows), make([]byte, size)
	for i, r := range b.refs {
		g := groups[member[i]]
		copy(bytes[g.bytes:], b.bytes[r.start:r.start+int(r.size)])
		r.start = g.bytes
		refs[g.rows], g.rows, g.bytes = r, g.rows+1, g.bytes+int(r.size)
	}
	b.refs, b.bytes, rows = refs, bytes, 0
	for _, g := range inOrder {
		if g.unsorted {
			slices.SortFunc(refs[rows:g.rows], b.compare)
		}
		rows = g.rows
	}
	return true
}

// Op is what a Change does with its rows.
type Op uint8

// The operations of a Change.
const (
	Insert Op = iota // a key that exists is an error
	Upsert           // a key that exists is updated, if its row differs
	Delete           // the rows are keys
)

// Change is a batch of rows, in key order, on its way to one table.
type Change struct {
	Table *Shape
	Op    Op
	Rows  *Batch
	// Overlaps warns that later inserts are likely to fall among these.
	Overlaps bool
}

// Sink takes changes, and owns each one's rows from then on.
type Sink func(Change) error
