package fold

import (
	"maps"
	"slices"

	"github.com/refold/refold/internal/data"
)

// carried is a State that holds its whole table in memory. Its rows wait for the end of
// the pass, so that each is written once.
type carried struct {
	buffer         buffer
	reportRemovals bool
	entries        entries
	removals       data.Batch // keys that were deleted before the sink had them
	// An online rebuild drains more than once. After the first time, these are the keys
	// written since, so that a drain costs nothing for the rest.
	drained bool
	written []string
}

func (c *carried) Get(key []byte) (string, error) {
	if e := c.entries.byKey[string(key)]; e != nil {
		return e.row, nil
	}
	return "", nil
}

func (c *carried) Put(row []byte, keyLen int) {
	kept := string(row)
	e := c.entries.byKey[kept[:keyLen]]
	if e == nil {
		e = &entry{}
		c.entries.add(kept[:keyLen], e)
	}
	c.set(kept[:keyLen], e, kept)
}

func (c *carried) set(key string, e *entry, row string) {
	c.entries.setRow(key, e, row)
	e.origin = c.buffer.record.Origin()
	if c.drained {
		c.written = append(c.written, key)
	}
}

func (c *carried) Delete(key []byte) {
	e := c.entries.byKey[string(key)]
	if e == nil {
		return
	}
	kept := string(key)
	c.set(kept, e, "")
	if e.stored != "" {
		return // The sink has the row, so the entry stays until its removal has been drained.
	}
	delete(c.entries.byKey, kept)
	if c.reportRemovals {
		c.removals.Add(key, len(key), c.buffer.record.Origin())
		if c.buffer.isFull(&c.removals) {
			*c.buffer.wantsDrain = true
		}
	}
}

func (c *carried) List(prefix string, n int) ([]string, error) { return c.entries.list(prefix, n), nil }

func (c *carried) drainIfFull(sink data.Sink) error {
	if !c.buffer.isFull(&c.removals) {
		return nil
	}
	return c.buffer.send(sink, data.Delete, &c.removals)
}

func (c *carried) drain(sink data.Sink) error {
	if err := c.buffer.send(sink, data.Delete, &c.removals); err != nil {
		return err
	}
	var pending changes
	keys := maps.Keys(c.entries.byKey)
	if c.drained {
		keys = slices.Values(c.written)
	}
	for key := range keys {
		pending.take(&c.entries, key)
	}
	c.drained = true
	c.written = nil
	return pending.send(&c.buffer, sink)
}
