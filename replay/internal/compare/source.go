package compare

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/fold"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/spill"
	"github.com/refold/refold/internal/table"
	"github.com/refold/refold/replay/internal/catalog"
)

// source is where expected rows come from. There is one for each table.Supplier.
type source interface {
	// expect gives each table's diff the rows that it should have at its stop. It reads no record past through.
	expect(tables []*Table, through int64) error
	// trace follows the diffs. It finds what it can of the records to blame, and of the wrong rows that may
	// only be ahead of their checkpoint.
	trace(tables []*Table) error
}

// storyteller is a source that can say what each record writes.
type storyteller interface {
	// watch gives a watcher the writes to its table, through a seq.
	watch(w *watcher, through int64) error
}

func (c *comparer) source(of table.Supplier) source {
	switch of {
	case table.Worker:
		return workerSource{c}
	case table.Query:
		return querySource{c}
	case table.Copy:
		return copySource{c}
	}
	return handlers{c}
}

// supplierOf returns the supplier of a projection's tables, which all have the same.
func (r Request) supplierOf(p *catalog.Projection) table.Supplier {
	if r.Copy != nil {
		return table.Copy
	}
	return p.Supplier()
}

// Folded returns the projections and the audits whose handlers will run.
func (r Request) Folded() []*catalog.Projection {
	return slices.DeleteFunc(slices.Concat(r.Projections, r.Audits), func(p *catalog.Projection) bool { return r.supplierOf(p) != table.Handlers })
}

// eachSource calls fn with each source that has tables. With no table at all there is still a replay, which checks history.
func (c *comparer) eachSource(fn func(source, []*Table) error) error {
	if len(c.result.Tables) == 0 {
		return fn(handlers{c}, nil)
	}
	for _, supplier := range []table.Supplier{table.Copy, table.Query, table.Worker, table.Handlers} {
		tables := slices.DeleteFunc(slices.Clone(c.result.Tables), func(t *Table) bool { return t.Supplier != supplier })
		if len(tables) == 0 {
			continue
		}
		if err := fn(c.source(supplier), tables); err != nil {
			return err
		}
	}
	return nil
}

// noteRead reports the records of whichever replay read the most.
func (c *comparer) noteRead(replay *fold.Replay) {
	if replay.Records() > c.result.Records {
		c.result.Records = replay.Records()
		c.result.Start = replay.First()
	}
}

// untraced is the origin of a row for which the source names no record. It comes before any stop.
var untraced = data.Origin{Seq: history.Start}

// expect gives the table's diff a row, or a removed key, that no handler has checked.
func (t *Table) expect(e spill.Entry) error {
	if len(e.Key) >= math.MaxUint16 {
		return fmt.Errorf("a key of %s takes 64 KiB or more, which is too much to compare; choose other tables with --only", t.Shape.Name)
	}
	return t.Diff.ExpectEntry(e)
}

// expectAll gives the table's diff some rows that a database has found.
func (t *Table) expectAll(rows data.Rows) error {
	e := spill.Entry{Origin: untraced}
	for row, err := range rows {
		if err != nil {
			return err
		}
		e.Pack(row, t.Shape.Keys)
		if err := t.expect(e); err != nil {
			return err
		}
	}
	return nil
}

// blameSource words a repeated key that no handler is to blame for. It returns any other error as it is.
func (t *Table) blameSource(err error) error {
	duplicate, isDuplicate := errors.AsType[*data.DuplicateError](err)
	if !isDuplicate || t.Supplier == table.Handlers {
		return err
	}
	source := map[table.Supplier]string{table.Worker: "the worker", table.Query: "its expect", table.Copy: "the copy"}[t.Supplier]
	const format = "for the external table %s, %s gives two rows with the key %s; correct it, or declare a key that tells them apart"
	return fmt.Errorf(format, t.Shape.Name, source, t.Shape.Describe(duplicate.Key))
}
