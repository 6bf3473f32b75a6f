package rebuild

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/spill"
	"github.com/refold/refold/internal/table"
	"github.com/refold/refold/replay/internal/diff"
)

// corrector corrects a live table where it is. It takes the rows that a replay expects,
// diffs them with the stored ones, and writes only what differs.
type corrector struct {
	table    *table.Table
	shape    *data.Shape
	existing *backend.Table
	expected *diff.Table
	// corrections holds what the diff found, by what must be done about it.
	corrections [data.Ops]*spill.File
	// whole has all the expected rows instead, once the corrector has been given up.
	whole   *spill.File
	sampled bool
	result  *TableResult
}

// Deletes go first, so that an application's unique index has room for the rest.
var correctionOrder = [...]data.Op{data.Delete, data.Upsert, data.Insert}

// This many corrections are quick, however small the table is.
const fewCorrections = 2000

func newCorrector(t *table.Table, existing *backend.Table, result *TableResult) *corrector {
	shape := t.Shape
	p := &corrector{table: t, shape: shape, existing: existing, expected: diff.NewTable(shape, existing, math.MaxInt64), result: result}
	for op := range p.corrections {
		p.corrections[op] = spill.New(shape)
	}
	return p
}

func (p *corrector) close() {
	p.expected.Close()
	for _, file := range p.corrections {
		file.Close()
	}
	if p.whole != nil {
		p.whole.Close()
	}
}

// rows returns how many rows have been expected.
func (p *corrector) rows() int64 {
	if p.whole != nil {
		return p.whole.Len()
	}
	return p.expected.Rows()
}

// expect takes what the replay drains for the table. It is a data.Sink.
func (p *corrector) expect(change data.Change) error {
	if p.whole != nil {
		return p.whole.Add(change)
	}
	return p.expected.Expect(change)
}

// giveUpIfHopeless looks up a sample of one large batch of rows, once the replay is a tenth of the
// way to the head. If nearly all of those differ, it spares the diff.
func (p *corrector) giveUpIfHopeless(db backend.Querier, rows *data.Batch, head int64) (err error) {
	if p.sampled || rows.Len() < 4*fewCorrections || rows.Origin(rows.Len()-1).Seq < head/10 {
		return nil
	}
	p.sampled = true
	const samples, mostEqual = 32, 4
	equal := 0
	for i := 0; i < rows.Len(); i += rows.Len() / samples {
		found, err := data.Collect(p.table.ByKey().Rows(db, rows.Key(i)))
		if err != nil {
			return err
		}
		if slices.Contains(found, rows.Row(i)) {
			equal++
		}
	}
	if equal <= mostEqual {
		p.whole, err = p.expected.Abandon()
	}
	return err
}

// sumAndRead is for a table whose stored rows were not summed beside the replay.
func (p *corrector) sumAndRead(db diff.Scanner) error {
	if err := p.expected.SumStored(db); err != nil {
		return err
	}
	return p.readIfUnequal(db)
}

// readIfUnequal reads the stored rows again, if their sum has shown that the diff will need them.
func (p *corrector) readIfUnequal(db diff.Scanner) error {
	if p.whole != nil || p.expected.Matches() {
		return nil
	}
	return p.expected.ReadStored(db)
}

// giveUpIfLarge readies the whole table for loading, if more rows differ than about limit.
func (p *corrector) giveUpIfLarge(limit int64) error {
	differing, err := p.expected.Estimate()
	if err := cmp.Or(p.expected.Corruption(), err); err != nil || differing <= float64(limit) {
		return err
	}
	p.whole, err = p.expected.Abandon()
	return err
}

// findCorrections notes what must be done about each difference. It passes over any that
// taken, unless it is nil, takes off its hands.
func (p *corrector) findCorrections(ctx context.Context, taken func(key string, d diff.Difference) bool) error {
	if corruption := p.expected.Corruption(); corruption != nil {
		return corruption
	}
	p.result.Rows += p.expected.Rows()
	return p.expected.Walk(ctx, func(d diff.Difference) error {
		op, row := data.Upsert, d.Expected
		if d.Stored == nil {
			op = data.Insert
		} else if d.Expected == nil {
			op, row = data.Delete, d.Stored[:p.shape.Keys]
		}
		packed := string(data.PackAll(nil, row))
		key := data.Leading(packed, p.shape.Keys)
		if taken != nil && taken(key, d) {
			return nil
		}
		return p.corrections[op].AddRow(op, packed, len(key), d.Origin)
	})
}

func (p *corrector) hasCorrections() bool {
	return slices.ContainsFunc(p.corrections[:], func(f *spill.File) bool { return f.Len() > 0 })
}

// apply writes the corrections, and gives the table just the declared indexes.
func (p *corrector) apply(ctx context.Context, tx backend.Tx) error {
	r := p.result
	r.Corrected = true
	r.Added = p.corrections[data.Insert].Len()
	r.Removed = p.corrections[data.Delete].Len()
	r.Changed = p.corrections[data.Upsert].Len()
	if p.hasCorrections() {
		if err := tx.Correct(p.shape.Name, func(reinsert bool) error { return p.write(ctx, tx, reinsert) }); err != nil {
			return err
		}
	}
	kept, surplus := p.existing.WithoutSurplusIndexes(p.shape)
	for _, name := range surplus {
		if err := tx.DropIndex(name); err != nil {
			return err
		}
	}
	for _, index := range kept.MissingIndexes(p.shape) {
		if err := tx.AddIndex(p.shape, index); err != nil {
			return err
		}
	}
	return nil
}

func (p *corrector) write(ctx context.Context, tx backend.Tx, reinsert bool) error {
	// A row that is deleted and inserted again would lose its values in the owner's columns.
	reinsert = reinsert && len(p.existing.Added) == 0
	if reinsert {
		deleteKeys := func(change data.Change) error { return tx.Write(keysOf(change)) }
		if err := p.corrections[data.Upsert].Drain(ctx, data.Delete, nil, deleteKeys); err != nil {
			return err
		}
	}
	for _, op := range correctionOrder {
		rows := p.corrections[op]
		if op == data.Upsert && reinsert {
			op = data.Insert
		}
		if err := rows.Drain(ctx, op, nil, tx.Write); err != nil {
			return err
		}
	}
	return nil
}

// keysOf cuts each row of a change down to its key.
func keysOf(change data.Change) data.Change {
	keys := new(data.Batch)
	for i := range change.Rows.Len() {
		keys.Add([]byte(change.Rows.Key(i)), len(change.Rows.Key(i)), change.Rows.Origin(i))
	}
	change.Rows = keys
	return change
}
