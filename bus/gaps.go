package bus

import (
	"cmp"
	"math"
	"slices"
)

// gaps is the runs of seqs that an imported file leaves out, in order. An export leaves out
// the records that an operator has skipped, and later records may still refer to those.
type gaps []gap

type gap struct{ first, last int64 }

// before adds the gap, if there is one, between the head and a record that has its own seq.
func (g gaps) before(head, seq int64) gaps {
	if seq <= head+1 || head == math.MaxInt64 {
		return g
	}
	return append(g, gap{first: head + 1, last: seq - 1})
}

func (g gaps) has(seq int64) bool {
	i, _ := slices.BinarySearchFunc(g, seq, func(run gap, seq int64) int { return cmp.Compare(run.last, seq) })
	return i < len(g) && g[i].first <= seq
}

func (g gaps) anyAfter(seq int64) bool { return len(g) > 0 && g[len(g)-1].last > seq }
