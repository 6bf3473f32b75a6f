package replay

import (
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/replay/internal/diff"
)

// measure adds a difference to the table's Damage. History runs from start to head.
func (t *TableComparison) measure(d diff.Difference, start, head int64) {
	const maxParts = 100
	seqs := float64(head) - float64(start) + 1
	if t.Damage == nil {
		t.Damage = &Damage{Columns: map[string]int64{}, Spread: make([]int64, int(min(max(seqs, 1), maxParts)))}
	}
	damage := t.Damage
	for _, column := range d.Changed {
		damage.Columns[column]++
	}
	seq := d.Origin.Seq
	if seq == 0 && d.Expected == nil {
		return // No record wrote this key.
	}
	if damage.First == nil {
		damage.First = &Moment{Seq: seq}
		damage.Last = &Moment{Seq: seq}
	}
	damage.First.Seq = min(damage.First.Seq, seq)
	damage.Last.Seq = max(damage.Last.Seq, seq)
	part := int(float64(len(damage.Spread)) * (float64(seq) - float64(start)) / seqs)
	damage.Spread[min(part, len(damage.Spread)-1)]++
}

// readTimes gives the first and the last record their times.
func (d *Damage) readTimes(from history.Reader) error {
	if d == nil || d.First == nil {
		return nil
	}
	query := history.Query{After: history.Start, Through: d.Last.Seq, Seqs: []int64{d.First.Seq, d.Last.Seq}}
	return from.Select(query, func(record history.Record, _ int) bool {
		if record.Header.Seq == d.First.Seq {
			d.First.At = record.Header.At
		}
		d.Last.At = record.Header.At
		return true
	})
}
