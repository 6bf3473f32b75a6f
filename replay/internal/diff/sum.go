package diff

import (
	"hash/maphash"
	"math"

	"github.com/refold/refold/internal/spill"
)

// The seeds are new in each process, so no rows can be chosen to collide, and no sum can be
// saved and trusted later.
var highSeed, lowSeed = maphash.MakeSeed(), maphash.MakeSeed()

// sum stands for a set of packed rows, in whatever order they come. It adds up a 128-bit
// hash of each.
type sum struct {
	rows      int64
	high, low uint64
}

// add takes a row. A late one, which is not expected yet, makes the sum differ from any stored
// table's, so that a walk checks its key.
func (s *sum) add(row []byte, late bool) {
	if late {
		s.low++
		return
	}
	s.rows++
	s.high += maphash.Bytes(highSeed, row)
	s.low += maphash.Bytes(lowSeed, row)
}

// buckets holds many sums of 64 bits. A row's key chooses the one that takes it.
type buckets struct{ sums []uint64 }

func newBuckets(rows int64) *buckets {
	const fewest, most = 1 << 8, 1 << 19
	n := fewest
	for n < most && int64(n) < rows/4 {
		n *= 2
	}
	return &buckets{sums: make([]uint64, n)}
}

func (b *buckets) of(key []byte) *uint64 {
	return &b.sums[maphash.Bytes(highSeed, key)&uint64(len(b.sums)-1)]
}

// addAll takes a spool's rows. Those that records after through wrote are late.
func (b *buckets) addAll(spool *spill.Spool, through int64) error {
	return spool.Each(func(e spill.Entry) error {
		switch {
		case e.Removed:
		case e.Origin.Seq > through:
			*b.of(e.Key)++
		default:
			*b.of(e.Key) += maphash.Bytes(lowSeed, e.Row)
		}
		return nil
	})
}

// less subtracts other's sums, so that only the buckets in which the two differ are not zero.
func (b *buckets) less(other *buckets) *buckets {
	for i, sum := range other.sums {
		b.sums[i] -= sum
	}
	return b
}

// has reports whether a key's bucket is not zero.
func (b *buckets) has(key []byte) bool { return *b.of(key) != 0 }

// estimate returns how many keys it would take, on average, to leave so few buckets at zero.
func (b *buckets) estimate() float64 {
	zeros := 0
	for _, sum := range b.sums {
		if sum == 0 {
			zeros++
		}
	}
	n := float64(len(b.sums))
	return n * math.Log(n/float64(zeros))
}
