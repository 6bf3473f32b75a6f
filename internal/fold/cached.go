package fold

import (
	"slices"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/table"
)

// cached is a State over a live table. It holds what one transaction has read or
// written since its last drain, and reads the table for anything else.
type cached struct {
	buffer  buffer
	ground  *liveGround
	entries map[string]*entry
	groups  groups
	listed  map[table.Group]bool // the groups whose stored rows are all among the entries
	cacheSize
	journal *journal // nil unless it has been marked
}

// cacheSize measures what has come since the last drain, and what stayed then.
type cacheSize struct {
	newRows, newBytes, keptBytes int
	largestGroup                 int // in bytes
}

// journal is what it takes to bring a cache back to its mark.
type journal struct {
	size     cacheSize
	replaced []replaced
	listed   []table.Group
}

// replaced is what a key had before it was read or written.
type replaced struct {
	key     string
	was     entry
	existed bool
}

func (c *cached) mark() { c.journal = &journal{size: c.cacheSize} }

func (c *cached) rollBack() {
	for _, r := range slices.Backward(c.journal.replaced) {
		c.groups.update(r.key, c.entries[r.key].row, r.was.row)
		*c.entries[r.key] = r.was
		if !r.existed {
			delete(c.entries, r.key)
		}
	}
	for _, group := range c.journal.listed {
		delete(c.listed, group)
	}
	c.cacheSize = c.journal.size
	c.journal.replaced = c.journal.replaced[:0]
	c.journal.listed = nil
}

func (c *cached) Table() *table.Table { return c.buffer.table }

func (c *cached) Get(key []byte) (string, error) {
	if err := c.ground.checkGuess(); err != nil {
		return "", err
	}
	if e := c.entries[string(key)]; e != nil {
		return e.row, nil
	}
	row, err := storedRow(c.ground, c.buffer.table, string(key))
	if err != nil {
		return "", err
	}
	c.add(string(key), &entry{row: row, stored: row})
	return row, nil
}

func (c *cached) Put(row []byte, keyLen int) {
	kept := string(row)
	c.set(kept[:keyLen], kept)
}

func (c *cached) Delete(key []byte) { c.set(string(key), "") }

func (c *cached) set(key, row string) {
	e := c.entries[key]
	if e == nil {
		e = &entry{stored: unknown}
		c.add(key, e)
	}
	if c.journal != nil {
		c.journal.replaced = append(c.journal.replaced, replaced{key: key, was: *e, existed: true})
	}
	c.grow(len(row) - len(e.row))
	c.groups.update(key, e.row, row)
	e.row = row
	e.origin = c.buffer.record.Origin()
}

func (c *cached) List(by *table.Lookup, values string) ([]string, error) {
	if err := c.ground.checkGuess(); err != nil {
		return nil, err
	}
	group := table.Group{By: by, Values: values}
	if !c.listed[group] {
		if err := c.load(group); err != nil {
			return nil, err
		}
	}
	listed := c.groups.keys(by, values, c.allRows)
	for i, key := range listed {
		listed[i] = c.entries[key].row
	}
	return listed, nil
}

func (c *cached) allRows(yield func(key, row string) bool) {
	for key, e := range c.entries {
		if !yield(key, e.row) {
			return
		}
	}
}

// load reads the stored rows of a group. An entry that exists is newer, and stays.
func (c *cached) load(group table.Group) error {
	before := c.newBytes
	rows, err := c.ground.stored(group)
	if err != nil {
		return err
	}
	for _, row := range rows {
		key := data.Leading(row, c.buffer.table.Shape.Keys)
		if c.entries[key] == nil {
			c.add(key, &entry{row: row, stored: row})
		}
	}
	if c.listed == nil {
		c.listed = map[table.Group]bool{}
	}
	c.listed[group] = true
	if c.journal != nil {
		c.journal.listed = append(c.journal.listed, group)
	}
	c.largestGroup = max(c.largestGroup, c.newBytes-before)
	return nil
}

func (c *cached) add(key string, e *entry) {
	const bytesPerEntry = 128
	if c.entries == nil {
		c.entries = map[string]*entry{}
	}
	c.entries[key] = e
	if c.journal != nil {
		c.journal.replaced = append(c.journal.replaced, replaced{key: key})
	}
	c.groups.update(key, "", e.row)
	c.newRows++
	c.grow(bytesPerEntry + len(e.row))
}

func (c *cached) grow(bytes int) {
	c.newBytes += bytes
	if c.isFull() {
		*c.buffer.wantsDrain = true
	}
}

func (c *cached) isFull() bool { return c.newRows >= c.buffer.maxRows || c.newBytes >= maxBufferBytes }

// isOverfull lets the cache grow if handlers list large groups, up to a limit. Otherwise each
// listing would fill it, and the next would read the same group all over again.
func (c *cached) isOverfull() bool {
	const largeGroup, maxKeptBytes = 64 << 10, 64 << 20
	return c.isFull() && (c.largestGroup < largeGroup || c.keptBytes+c.newBytes > max(maxKeptBytes, 4*c.largestGroup))
}

// drainIfFull keeps the cache, unless it is overfull.
func (c *cached) drainIfFull(sink data.Sink) error {
	if !c.isFull() {
		return nil
	}
	if c.isOverfull() {
		return c.drain(sink)
	}
	c.keptBytes += c.newBytes
	c.newRows = 0
	c.newBytes = 0
	return sendEntries(&c.buffer, c.entries, (*entry).changedColumns, sink)
}

// drain also empties the cache, since the next statement may change the stored rows.
func (c *cached) drain(sink data.Sink) error {
	err := sendEntries(&c.buffer, c.entries, (*entry).changedColumns, sink)
	*c = cached{buffer: c.buffer, ground: c.ground}
	return err
}
