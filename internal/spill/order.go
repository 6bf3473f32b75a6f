package spill

import (
	"context"

	"github.com/refold/refold/internal/data"
)

// InOrder runs fill with a sink that holds back each table whose changes overlap,
// and then gives sink that table's rows from first key to last. A b-tree takes a row
// at its end in half the time that it needs to find a place for one. That is
// only for speed, so where no temporary file can be made the rows go straight on.
func InOrder(ctx context.Context, sink data.Sink, fill func(data.Sink) error) error {
	var held []*File
	defer func() {
		for _, f := range held {
			f.Close()
		}
	}()
	err := fill(func(c data.Change) error {
		for _, f := range held {
			if f.table == c.Table {
				return f.Add(c)
			}
		}
		if c.Overlaps {
			f := &File{}
			if f.Add(c) == nil {
				held = append(held, f)
				return nil
			}
			f.Close()
		}
		return sink(c)
	})
	for _, f := range held {
		if err == nil {
			err = f.drain(ctx, sink)
		}
	}
	return err
}

func (f *File) drain(ctx context.Context, sink data.Sink) error {
	const batchBytes = 512 << 10
	var rows data.Batch
	c, err := f.Read(ctx)
	for err == nil && c.Valid() {
		rows.Add(c.Row, len(c.Key), c.Origin)
		if err = c.Next(); err == nil && (rows.Size() >= batchBytes || !c.Valid()) {
			err = sink(data.Change{Table: f.table, Op: data.Insert, Rows: rows.Take(c.Valid())})
		}
	}
	return err
}
