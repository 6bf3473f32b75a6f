package fold

import (
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/spill"
	"github.com/refold/refold/internal/table"
)

// carried is a State that holds its whole table, within the pass's budget of memory. Its rows wait for the end of
// the pass, so that each is written once.
type carried struct {
	buffer         buffer
	reportRemovals bool
	rows           *spill.Set
	groups         groups
	removals       data.Batch // keys that were deleted before the sink had them
	// An online rebuild drains more than once. After the first time, this has the keys that
	// have been written since, so that a drain costs nothing for the rest.
	written map[string]*entry
}

func (c *carried) Table() *table.Table { return c.buffer.table }

func (c *carried) Get(key []byte) (string, error) {
	return c.rows.Get(key).Text(), c.buffer.memory.Err()
}

func (c *carried) Put(row []byte, keyLen int) {
	before := c.rows.Put(spill.Entry{Key: row[:keyLen], Row: row, Origin: c.buffer.record.Origin()})
	c.note(row[:keyLen], before.Text(), row)
}

func (c *carried) Delete(key []byte) {
	before := c.rows.Remove(key).Text()
	if before == "" {
		return
	}
	c.note(key, before, nil)
	if c.reportRemovals && c.written == nil {
		c.removals.Add(key, len(key), c.buffer.record.Origin())
		if c.buffer.isFull(&c.removals) {
			*c.buffer.wantsDrain = true
		}
	}
}

// note tells the watcher, the groups and the next drain, if there are any, that a key's row has changed.
func (c *carried) note(packedKey []byte, before string, after []byte) {
	if c.buffer.watcher != nil {
		c.buffer.watcher.changed(c, packedKey, before, after)
	}
	if c.groups.groupings == nil && c.written == nil {
		return
	}
	key, row := string(packedKey), string(after)
	c.groups.update(key, before, row)
	if c.written == nil {
		return
	}
	if c.written[key] == nil {
		c.written[key] = &entry{stored: before}
	}
	c.written[key].row = row
	c.written[key].origin = c.buffer.record.Origin()
}

func (c *carried) List(by *table.Lookup, values string) ([]string, error) {
	listed := c.groups.keys(by, values, c.allRows)
	for i, key := range listed {
		listed[i] = c.rows.Get([]byte(key)).Text()
	}
	return listed, c.buffer.memory.Err()
}

func (c *carried) allRows(yield func(key, row string) bool) {
	for e := range c.rows.All {
		if row := e.Text(); !yield(row[:len(e.Key)], row) {
			return
		}
	}
}

func (c *carried) drainIfFull(sink data.Sink) error {
	if !c.buffer.isFull(&c.removals) {
		return nil
	}
	return c.buffer.send(sink, data.Delete, &c.removals)
}

func (c *carried) drain(sink data.Sink) error {
	if c.written != nil {
		defer clear(c.written)
		return sendEntries(&c.buffer, c.written, nil, sink)
	}
	c.written = map[string]*entry{}
	if err := c.buffer.send(sink, data.Delete, &c.removals); err != nil {
		return err
	}
	return c.sendAll(sink)
}

// sendAll gives the sink every row, a buffer at a time.
func (c *carried) sendAll(sink data.Sink) error {
	var rows data.Batch
	for e := range c.rows.All {
		rows.Add(e.Row, len(e.Key), e.Origin)
		if !c.buffer.isFull(&rows) {
			continue
		}
		if err := sink(data.Change{Table: c.buffer.table.Shape, Op: data.Insert, Rows: rows.TakeAndRefill(), Overlaps: true}); err != nil {
			return err
		}
	}
	if err := c.buffer.memory.Err(); err != nil {
		return err
	}
	return c.buffer.send(sink, data.Insert, &rows)
}
