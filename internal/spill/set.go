package spill

import (
	"cmp"
	"hash/maphash"
	"math"
	"slices"
)

// Set holds the latest entry for each key, in about a third of the memory that a Go map would take, and with
// nothing for the garbage collector to walk. Only its index must stay in memory.
//
// Entries are only ever appended, so those that a caller has been given stay valid. Once most are dead,
// the rest are copied.
type Set struct {
	budget *Budget
	// pages holds the entries, oldest first. Those from firstHeld on are in memory.
	pages     []page
	firstHeld int
	file      *storage // takes the pages that are spilled
	// slots is a hash table with linear probing. Its length is a power of two.
	slots   []slot
	entries int

	liveBytes, deadBytes, heldBytes int64

	// A row is often replaced just after it has been read, so the last one from the file is kept.
	lastRead  slot
	lastBytes []byte
}

// page is some entries, end to end. It has its bytes, or else a place in a file.
type page struct {
	bytes []byte
	file  *storage
	start int64
	size  int
}

// pageBytes is what a slot can reach. An entry that is larger has a page to itself.
const pageBytes = math.MaxUint16

// slot says where an entry is. Its page is counted from 1, so the zero slot is free.
type slot struct {
	hash, page   uint32
	offset, size uint16 // The size is 0 if the entry is too large for a page.
}

var keySeed = maphash.MakeSeed()

func hashOf(key []byte) uint32 { return uint32(maphash.Bytes(keySeed, key)) }

// Get returns the entry for a key, or the zero Entry.
func (s *Set) Get(key []byte) Entry {
	_, found, _ := s.find(key, hashOf(key))
	return found
}

// Put copies an entry in, and returns the one that it replaces.
func (s *Set) Put(e Entry) (before Entry) {
	hash := hashOf(e.Key)
	i, before, size := s.find(e.Key, hash)
	if s.slots[i].page == 0 {
		s.entries++
	}
	s.retire(size)
	s.slots[i] = s.write(e, hash)
	if 4*s.entries > 3*len(s.slots) {
		s.growSlots()
	}
	if s.isMostlyDead() {
		s.dropDead()
	}
	s.budget.makeRoom()
	return before
}

// Remove takes out the entry for a key, and returns it.
func (s *Set) Remove(key []byte) (before Entry) {
	i, before, size := s.find(key, hashOf(key))
	if s.slots[i].page != 0 {
		s.entries--
		s.retire(size)
		s.freeSlot(i)
	}
	return before
}

// All gives each entry, in the order that they were put. The set must not change meanwhile.
func (s *Set) All(yield func(Entry) bool) {
	for number := range s.pages {
		if !s.eachLive(number, func(_ *slot, e Entry) bool { return yield(e) }) {
			return
		}
	}
}

// Close gives the set's memory back to its budget, and removes its file. The set is of no more use.
func (s *Set) Close() {
	s.file.close()
	s.budget.held -= s.heldBytes
	*s = Set{budget: s.budget, file: s.file}
}

// find returns the slot that has a key, with its entry and that entry's size, or else the free one that would take it.
func (s *Set) find(key []byte, hash uint32) (i uint32, found Entry, size int) {
	for i = hash & s.mask(); s.slots[i].page != 0; i = (i + 1) & s.mask() {
		if s.slots[i].hash != hash {
			continue
		}
		if found, size = s.read(s.slots[i]); string(found.Key) == string(key) {
			return i, found, size
		}
	}
	return i, Entry{}, 0
}

func (s *Set) mask() uint32 { return uint32(len(s.slots) - 1) }

// freeSlot closes the gap, since a search ends at the first free slot.
func (s *Set) freeSlot(gap uint32) {
	for i := (gap + 1) & s.mask(); s.slots[i].page != 0; i = (i + 1) & s.mask() {
		if fromHome := (i - s.slots[i].hash) & s.mask(); fromHome >= (i-gap)&s.mask() {
			s.slots[gap] = s.slots[i]
			gap = i
		}
	}
	s.slots[gap] = slot{}
}

func (s *Set) growSlots() {
	old := s.slots
	s.slots = make([]slot, 2*len(old))
	for _, at := range old {
		if at.page == 0 {
			continue
		}
		i := at.hash & s.mask()
		for s.slots[i].page != 0 {
			i = (i + 1) & s.mask()
		}
		s.slots[i] = at
	}
}

func (s *Set) read(at slot) (e Entry, size int) {
	p := &s.pages[at.page-1]
	if p.file == nil {
		return readEntry(p.bytes[at.offset:])
	}
	if at != s.lastRead {
		s.lastRead = at
		s.lastBytes = s.readFile(p, int(at.offset), cmp.Or(int(at.size), p.size))
	}
	if s.lastBytes == nil {
		return Entry{}, 0
	}
	return readEntry(s.lastBytes)
}

// readFile returns part of a page that has been spilled, or nil if that fails.
func (s *Set) readFile(p *page, offset, size int) []byte {
	bytes := make([]byte, size)
	if _, err := p.file.file.ReadAt(bytes, p.start+int64(offset)); err != nil {
		s.budget.fail(failed(err))
		return nil
	}
	return bytes
}

func (s *Set) write(e Entry, hash uint32) slot {
	room := maxHeader + len(e.Row)
	if len(s.pages) == s.firstHeld {
		s.pages = append(s.pages, page{}) // This one grows with its rows, since most sets are small.
	} else if held := len(s.pages[len(s.pages)-1].bytes); held > 0 && held+room > pageBytes {
		s.pages = append(s.pages, page{bytes: make([]byte, 0, max(pageBytes, room))})
	}
	p := &s.pages[len(s.pages)-1]
	offset := len(p.bytes)
	p.bytes = appendEntry(p.bytes, e)
	size := len(p.bytes) - offset
	s.liveBytes += int64(size)
	s.hold(size)
	if size > pageBytes {
		size = 0
	}
	return slot{hash: hash, page: uint32(len(s.pages)), offset: uint16(offset), size: uint16(size)}
}

func (s *Set) retire(size int) {
	s.liveBytes -= int64(size)
	s.deadBytes += int64(size)
}

func (s *Set) hold(bytes int) {
	s.heldBytes += int64(bytes)
	s.budget.held += int64(bytes)
}

// spillPage moves the oldest page that is in memory to the file.
func (s *Set) spillPage() error {
	if !s.file.hasFile() {
		s.budget.limit = math.MaxInt64
		return nil
	}
	p := &s.pages[s.firstHeld]
	spilled := page{file: s.file, start: s.file.size(), size: len(p.bytes)}
	if err := s.file.writeToFile(p.bytes); err != nil {
		return err
	}
	*p = spilled
	s.hold(-spilled.size)
	s.firstHeld++
	return nil
}

// eachLive visits the entries of a page that have not been replaced or removed, until visit returns false.
func (s *Set) eachLive(number int, visit func(*slot, Entry) bool) bool {
	p := s.pages[number]
	if p.file != nil {
		p.bytes = s.readFile(&p, 0, p.size)
	}
	for offset := 0; offset < len(p.bytes); {
		e, size := readEntry(p.bytes[offset:])
		for i := hashOf(e.Key) & s.mask(); s.slots[i].page != 0; i = (i + 1) & s.mask() {
			at := &s.slots[i]
			if int(at.page) != number+1 || int(at.offset) != offset {
				continue
			}
			if !visit(at, e) {
				return false
			}
			break
		}
		offset += size
	}
	return true
}

// isMostlyDead is quicker to say so if that may spare the set a file.
func (s *Set) isMostlyDead() bool {
	if s.deadBytes < int64(max(pageBytes, len(s.slots))) { // A copy also has to go through the slots.
		return false
	}
	return s.deadBytes > s.liveBytes || s.budget.isExceeded() && s.firstHeld == 0 && s.deadBytes > s.liveBytes/4
}

// dropDead copies the live entries to new pages, and to a new file. It lets go of each old page as it has
// finished with it, so that it stays within the budget.
func (s *Set) dropDead() {
	old, oldFile := len(s.pages), s.file
	defer oldFile.close()
	s.file = new(storage)
	s.pages = append(s.pages, page{})
	s.liveBytes = 0
	s.deadBytes = 0
	for number := range old {
		s.eachLive(number, func(at *slot, e Entry) bool {
			*at = s.write(e, at.hash)
			return true
		})
		s.hold(-len(s.pages[number].bytes))
		s.pages[number] = page{}
		s.firstHeld = max(s.firstHeld, number+1)
		s.budget.makeRoom()
	}
	s.pages = slices.Delete(s.pages, 0, old)
	s.firstHeld -= old
	s.lastRead = slot{}
	for i, at := range s.slots {
		if int(at.page) > old {
			s.slots[i].page -= uint32(old)
		} else { // It is free, or its page could not be read.
			s.slots[i] = slot{}
		}
	}
}
