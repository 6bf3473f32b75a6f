package spill

import (
	"context"
	"slices"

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
		if i := slices.IndexFunc(held, func(f *File) bool { return f.table == c.Table }); i >= 0 {
			return held[i].Add(c)
		}
		if !c.Overlaps {
			return sink(c)
		}
		f := New(c.Table)
		if !f.storage.hasFile() {
			return sink(c)
		}
		held = append(held, f)
		return f.Add(c)
	})
	if err != nil {
		return err
	}
	for _, f := range held {
		if err := f.Drain(ctx, data.Insert, nil, sink); err != nil {
			return err
		}
	}
	return nil
}
