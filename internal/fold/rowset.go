package fold

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"unsafe"

	"github.com/refold/refold/internal/data"
)

// rowSet holds a table's packed rows by key, in about a third of the memory that a Go map would
// take, and with nothing for the garbage collector to walk. The zero value is empty.
//
// Rows are only ever appended, since callers keep the strings that they were given. A hash table
// leads to each key's latest version, and the set is copied once most of it is dead.
type rowSet struct {
	// pages holds the versions. Each is four varints and then the row; see version.
	pages [][]byte
	// slots is a hash table with linear probing. Its length is a power of two.
	slots []place
	// used counts the slots that are taken, also by removed keys.
	used                 int
	liveBytes, deadBytes int
}

// place says where a version is: its page, counted from 1, and its offset there. Zero is nowhere.
type place struct {
	page   uint32
	offset uint16
	// check has some bits of the key's hash, which spare most comparisons of keys.
	check   uint8
	removed bool
}

func (at place) hasRow() bool { return at.page != 0 && !at.removed }

// version is a row as one record left it.
type version struct {
	row    []byte
	keyLen int
	origin data.Origin
}

func (v version) key() []byte { return v.row[:v.keyLen] }

// text returns the row without a copy, which is safe because a page's bytes never change.
func (v version) text() string { return unsafe.String(unsafe.SliceData(v.row), len(v.row)) }

// size is about the memory that the version takes, with its header and its slot.
func (v version) size() int { return len(v.row) + 20 }

// pageBytes is what an offset can reach. A row that is larger has a page to itself.
const pageBytes = 1 << 16

var rowSeed = maphash.MakeSeed()

func (s *rowSet) read(at place) version {
	rest := s.pages[at.page-1][at.offset:]
	var header [4]uint64
	for i := range header {
		value, n := binary.Uvarint(rest)
		header[i] = value
		rest = rest[n:]
	}
	return version{row: rest[:header[0]], keyLen: int(header[1]), origin: data.Origin{Seq: int64(header[2]), Kind: uint16(header[3])}}
}

func (s *rowSet) write(v version) place {
	const maxHeader = 4 * binary.MaxVarintLen64
	last := len(s.pages) - 1
	if last < 0 {
		s.pages = append(s.pages, nil) // The first page grows with its rows, since most tables are small.
		last++
	} else if len(s.pages[last])+maxHeader+len(v.row) > pageBytes {
		s.pages = append(s.pages, make([]byte, 0, max(pageBytes, maxHeader+len(v.row))))
		last++
	}
	page := s.pages[last]
	at := place{page: uint32(last + 1), offset: uint16(len(page))}
	for _, value := range [...]uint64{uint64(len(v.row)), uint64(v.keyLen), uint64(v.origin.Seq), uint64(v.origin.Kind)} {
		page = binary.AppendUvarint(page, value)
	}
	s.pages[last] = append(page, v.row...)
	return at
}

// find returns the slot that has a key, or else the free one that would take it.
func (s *rowSet) find(key []byte) (slot *place, check uint8) {
	if s.slots == nil {
		s.slots = make([]place, 16)
	}
	hash := maphash.Bytes(rowSeed, key)
	check = uint8(hash >> 56)
	for i := hash; ; i++ {
		slot = &s.slots[i&uint64(len(s.slots)-1)]
		if slot.page == 0 || slot.check == check && string(s.read(*slot).key()) == string(key) {
			return slot, check
		}
	}
}

// get returns the row with a key, or "".
func (s *rowSet) get(key []byte) string {
	if slot, _ := s.find(key); slot.hasRow() {
		return s.read(*slot).text()
	}
	return ""
}

// put copies a version in, and returns the row that it replaces.
func (s *rowSet) put(v version) (before string) {
	slot, check := s.find(v.key())
	before = s.retire(slot)
	if slot.page == 0 {
		s.used++
	}
	*slot = s.write(v)
	slot.check = check
	s.liveBytes += v.size()

	if s.deadBytes > max(s.liveBytes, pageBytes) {
		s.dropDead()
	} else if 4*s.used > 3*len(s.slots) {
		s.growSlots()
	}
	return before
}

// remove takes out the row with a key, and returns it.
func (s *rowSet) remove(key []byte) (before string) {
	slot, _ := s.find(key)
	return s.retire(slot)
}

// retire marks the row in a slot as removed, and returns it.
func (s *rowSet) retire(slot *place) string {
	if !slot.hasRow() {
		return ""
	}
	v := s.read(*slot)
	slot.removed = true
	s.liveBytes -= v.size()
	s.deadBytes += v.size()
	return v.text()
}

func (s *rowSet) growSlots() {
	old := s.slots
	s.slots = make([]place, 2*len(old))
	for _, at := range old {
		if at.page != 0 {
			slot, _ := s.find(s.read(at).key())
			*slot = at
		}
	}
}

func (s *rowSet) dropDead() {
	rows := uint(0)
	for _, at := range s.slots {
		if at.hasRow() {
			rows++
		}
	}
	// Keys come in the order of their hashes, so in a table that had to grow they would pile up.
	live := rowSet{slots: make([]place, 2<<bits.Len(rows+8))}
	for v := range s.versions {
		live.put(v)
	}
	*s = live
}

// versions gives the latest version of each row, in no order.
func (s *rowSet) versions(yield func(version) bool) {
	for _, at := range s.slots {
		if at.hasRow() && !yield(s.read(at)) {
			return
		}
	}
}

// all gives each key with its row.
func (s *rowSet) all(yield func(key, row string) bool) {
	for v := range s.versions {
		if row := v.text(); !yield(row[:v.keyLen], row) {
			return
		}
	}
}
