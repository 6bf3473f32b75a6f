package spill

import (
	"encoding/binary"
	"math"
	"unsafe"

	"github.com/refold/refold/internal/data"
)

// Entry is what a record did to a key: it left a row there, or removed one.
type Entry struct {
	// Row is packed, and Key is the start of it. A removal has only the key.
	Key, Row []byte
	Origin   data.Origin
	Removed  bool
}

// EntryOf returns row i of a change, without a copy.
func EntryOf(c data.Change, i int) Entry {
	text := c.Rows.Row(i)
	row := unsafe.Slice(unsafe.StringData(text), len(text))
	return Entry{Key: row[:len(c.Rows.Key(i))], Row: row, Origin: c.Rows.Origin(i), Removed: c.Op == data.Delete}
}

// Text returns the row without a copy, so it is valid for as long as the entry is.
func (e Entry) Text() string { return unsafe.String(unsafe.SliceData(e.Row), len(e.Row)) }

// header is what comes before an entry's row, in memory and in files. It is written as four varints.
type header struct {
	rowLen, keyLen int
	origin         data.Origin
	removed        bool
}

const maxHeader = 4 * binary.MaxVarintLen64

func appendEntry(dst []byte, e Entry) []byte {
	kindAndRemoved := uint64(e.Origin.Kind)<<1 | uint64(data.Bool(e.Removed).Int)
	for _, value := range [...]uint64{uint64(len(e.Row)), uint64(len(e.Key)), uint64(e.Origin.Seq), kindAndRemoved} {
		dst = binary.AppendUvarint(dst, value)
	}
	return append(dst, e.Row...)
}

// readHeader returns the header that some bytes start with, and its size.
func readHeader(b []byte) (h header, size int) {
	var values [4]uint64
	for i := range values {
		value, n := binary.Uvarint(b[size:])
		values[i] = value
		size += n
	}
	origin := data.Origin{Seq: int64(values[2]), Kind: uint16(values[3] >> 1)}
	return header{rowLen: int(values[0]), keyLen: int(values[1]), origin: origin, removed: values[3]&1 == 1}, size
}

// readEntry returns the entry that some bytes start with, which shares them, and its size.
func readEntry(b []byte) (e Entry, size int) {
	h, start := readHeader(b)
	row := b[start : start+h.rowLen : start+h.rowLen]
	return Entry{Key: row[:h.keyLen], Row: row, Origin: h.origin, Removed: h.removed}, start + h.rowLen
}

// Pack makes the entry a row that a database has given, whose first few values are its key. It uses the entry's memory again.
func (e *Entry) Pack(row []data.Value, keys int) {
	e.Row = data.PackAll(e.Row[:0], row[:keys])
	keyLen := min(len(e.Row), math.MaxUint16) // A batch takes no longer one, and only a damaged table has it.
	e.Row = data.PackAll(e.Row, row[keys:])
	e.Key = e.Row[:keyLen]
}
