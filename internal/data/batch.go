package data

import (
	"slices"
	"unsafe"
)

// Origin names the record that wrote a row: its seq, and its kind's place in
// the schema.
type Origin struct {
	Seq  int64
	Kind uint16
}

// Batch is packed rows of one table. It holds no pointers, so the garbage
// collector never walks it. The strings that it returns are valid until it is reset.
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

const refBytes = int(unsafe.Sizeof(ref{}))

// Add copies a packed row, whose first keyLen bytes are its key.
func (b *Batch) Add(row []byte, keyLen int, from Origin) {
	if n := len(b.refs); n > 0 && !b.unsorted {
		b.unsorted = b.Key(n-1) > string(row[:keyLen])
	}
	added := ref{seq: from.Seq, kind: from.Kind, start: len(b.bytes), size: uint32(len(row)), keyLen: uint16(keyLen)}
	b.refs = append(room(b.refs, 1), added)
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

// Take returns the rows, and leaves b empty.
func (b *Batch) Take() *Batch {
	taken := *b
	*b = Batch{}
	return &taken
}

// TakeAndRefill is Take for a batch that will fill again, so b keeps room for as
// many rows as it had.
func (b *Batch) TakeAndRefill() *Batch {
	taken := b.Take()
	b.bytes = make([]byte, 0, len(taken.bytes)+len(taken.bytes)/16)
	b.refs = make([]ref, 0, len(taken.refs)+len(taken.refs)/16)
	return taken
}

// Reset empties b, and keeps its memory for other rows.
func (b *Batch) Reset() { *b = Batch{bytes: b.bytes[:0], refs: b.refs[:0]} }

// Truncate keeps the first n rows, which must not have been sorted since they were added.
func (b *Batch) Truncate(n int) {
	if n < len(b.refs) {
		b.bytes = b.bytes[:b.refs[n].start]
		b.refs = b.refs[:n]
	}
}

// Len returns the number of rows.
func (b *Batch) Len() int { return len(b.refs) }

// Size returns the bytes of memory that the rows take.
func (b *Batch) Size() int { return len(b.bytes) + len(b.refs)*refBytes }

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
