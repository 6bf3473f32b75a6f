package fold

import "github.com/refold/refold/internal/data"

// cached is a State over a live table. It holds what one transaction has read or
// written since its last drain, and reads the table for anything else.
type cached struct {
	buffer  buffer
	ground  Ground
	entries entries
	// These measure what has come since the last drain, and what stayed then.
	newRows, newBytes, keptBytes int
	largestGroup                 int             // in bytes
	listed                       map[string]bool // the prefixes whose stored rows are all among the entries
}

func (c *cached) Get(key []byte) (string, error) {
	if e := c.entries.byKey[string(key)]; e != nil {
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
	e := c.entries.byKey[key]
	if e == nil {
		e = &entry{stored: unknown}
		c.add(key, e)
	}
	c.grow(len(row) - len(e.row))
	c.entries.setRow(key, e, row)
	e.origin = c.buffer.record.Origin()
}

func (c *cached) List(prefix string, n int) ([]string, error) {
	if !c.listed[prefix] {
		if err := c.load(prefix); err != nil {
			return nil, err
		}
	}
	return c.entries.list(prefix, n), nil
}

// load reads the stored rows under a prefix. An entry that exists is newer, and stays.
func (c *cached) load(prefix string) error {
	before := c.newBytes
	for row, err := range c.ground.stored(c.buffer.table, prefix) {
		if err != nil {
			return err
		}
		key := data.Leading(row, c.buffer.table.Shape.Keys)
		if c.entries.byKey[key] == nil {
			c.add(key, &entry{row: row, stored: row})
		}
	}
	if c.listed == nil {
		c.listed = map[string]bool{}
	}
	c.listed[prefix] = true
	c.largestGroup = max(c.largestGroup, c.newBytes-before)
	return nil
}

func (c *cached) add(key string, e *entry) {
	const bytesPerEntry = 128
	c.entries.add(key, e)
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

// drainIfFull keeps the cache if handlers list large groups, up to a limit. Otherwise each
// listing would fill it, and the next would read the same group all over again.
func (c *cached) drainIfFull(sink data.Sink) error {
	if !c.isFull() {
		return nil
	}
	const largeGroup, maxKeptBytes = 64 << 10, 64 << 20
	kept := c.keptBytes + c.newBytes
	if c.largestGroup < largeGroup || kept > max(maxKeptBytes, 4*c.largestGroup) {
		return c.drain(sink)
	}
	c.keptBytes = kept
	c.newRows = 0
	c.newBytes = 0
	return c.send(sink)
}

// drain also empties the cache, since the next statement may change the stored rows.
func (c *cached) drain(sink data.Sink) error {
	err := c.send(sink)
	*c = cached{buffer: c.buffer, ground: c.ground}
	return err
}

func (c *cached) send(sink data.Sink) error {
	var pending changes
	for key := range c.entries.byKey {
		pending.take(&c.entries, key)
	}
	return pending.send(&c.buffer, sink)
}
