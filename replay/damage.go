package replay

import (
	"github.com/refold/refold/internal/document"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/replay/internal/compare"
)

// measure adds a difference to the table's Damage. History runs from start to head.
func (t *TableComparison) measure(d *compare.Difference, start, head int64) {
	const maxParts = 100
	seqs := float64(head) - float64(start) + 1
	if t.Damage == nil {
		t.Damage = &Damage{Columns: map[string]int64{}, Spread: make([]int64, int(min(max(seqs, 1), maxParts)))}
	}
	damage := t.Damage
	for _, column := range d.Changed {
		damage.Columns[column]++
	}
	damage.countPaths(d.Inside)
	seq := d.Origin.Seq
	if !d.IsTraced() || seq == 0 && d.Expected == nil {
		return // No record is known to have written this key.
	}
	if damage.First == nil {
		damage.First = &Moment{Seq: seq}
		damage.Last = &Moment{Seq: seq}
	}
	damage.First.Seq = min(damage.First.Seq, seq)
	damage.Last.Seq = max(damage.Last.Seq, seq)
	part := int(float64(len(damage.Spread)) * (float64(seq) - float64(start)) / seqs)
	damage.Spread[min(max(part, 0), len(damage.Spread)-1)]++
}

// countPaths counts one row. Documents whose members are named by ids have no end of paths, hence the limit.
func (d *Damage) countPaths(changes []document.Change) {
	const mostPaths = 1000
	counted := map[string]bool{}
	for _, change := range changes {
		if d.Paths == nil {
			d.Paths = map[string]int64{}
		}
		path := change.Path.Generalised()
		if !counted[path] && (d.Paths[path] > 0 || len(d.Paths) < mostPaths) {
			counted[path] = true
			d.Paths[path]++
		}
	}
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
