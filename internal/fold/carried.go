package fold

import "github.com/refold/refold/internal/data"

// carried is a State that holds its whole table in memory. Its rows wait for the end of
// the pass, so that each is written once.
type carried struct {
	buffer         buffer
	reportRemovals bool
	entries        entries
	removals       data.Batch // keys that were deleted before the sink had them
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
	e.row = kept
	e.origin = c.buffer.record.Origin()
}

func (c *carried) Delete(key []byte) {
	e := c.entries.byKey[string(key)]
	if e == nil {
		return
	}
	if e.stored != "" {
		// An online rebuild has drained the row already, so the entry stays until its
		// removal has been drained too.
		e.row = ""
		e.origin = c.buffer.record.Origin()
		return
	}
	c.entries.remove(string(key))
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
	for key, e := range c.entries.byKey {
		pending.add(key, e)
		e.stored = e.row
		if e.row == "" {
			c.entries.remove(key)
		}
	}
	return pending.send(&c.buffer, sink)
}
