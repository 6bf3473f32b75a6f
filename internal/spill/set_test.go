package spill

import (
	"maps"
	"math"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/refold/refold/internal/data"
)

func numbered(key, seq int64, width int) Entry {
	packedKey := data.Pack(nil, data.Int(key))
	row := data.Pack(data.Pack(packedKey, data.Int(seq)), data.Text(strings.Repeat("x", width)))
	return Entry{Key: packedKey, Row: row, Origin: data.Origin{Seq: seq}}
}

// modelledSet is a set beside a map that should hold the same.
type modelledSet struct {
	*Set
	model map[string]string
	given map[string]string // each row that the set has handed out, by what it should be
}

func (s modelledSet) change(t *testing.T, random *rand.Rand, keys, seq int64) {
	t.Helper()
	width := random.IntN(40)
	if seq%5000 == 0 {
		width = pageBytes - 100 + random.IntN(200)
	}
	e := numbered(random.Int64N(keys), seq, width)
	want := s.model[string(e.Key)]
	var before Entry
	if random.IntN(4) == 0 {
		before = s.Remove(e.Key)
		delete(s.model, string(e.Key))
	} else {
		before = s.Put(e)
		s.model[string(e.Key)] = string(e.Row)
	}
	if before.Text() != want || s.Get(e.Key).Text() != s.model[string(e.Key)] {
		t.Fatalf("at %d the row was %q, and should have been %q", seq, before.Row, want)
	}
	s.given[want] = before.Text()
}

func (s modelledSet) check(t *testing.T) {
	t.Helper()
	all := map[string]string{}
	for e := range s.All {
		if values := data.UnpackAll(e.Text()); values[1].Int != e.Origin.Seq || all[string(e.Key)] != "" {
			t.Fatalf("the row %v has the origin %v, or came twice", values, e.Origin)
		}
		all[string(e.Key)] = e.Text()
	}
	if !maps.Equal(all, s.model) {
		t.Fatal("the rows differ")
	}
	for want, row := range s.given {
		if row != want {
			t.Fatalf("a row that was handed out has changed from %q to %q", want, row)
		}
	}
	if stored := s.heldBytes + s.file.size(); stored > 3*s.liveBytes+8*pageBytes {
		t.Fatalf("%d bytes hold %d live ones", stored, s.liveBytes)
	}
}

func TestSetsBehaveAsMapsWithinAnyBudget(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, limit := range []int64{1, 20_000, 300_000, math.MaxInt64} {
		budget := NewBudget(limit)
		defer budget.Close()
		keys := []int64{3, 500, 10_000}
		var sets []modelledSet
		for range keys {
			sets = append(sets, modelledSet{budget.NewSet(), map[string]string{}, map[string]string{}})
		}
		for seq := range int64(90_000) {
			sets[seq%3].change(t, random, keys[seq%3], seq)
		}
		held := 0
		for _, s := range sets {
			s.check(t)
			for _, p := range s.pages {
				held += len(p.bytes)
			}
		}
		if int64(held) > limit || int64(held) != budget.held || budget.Err() != nil {
			t.Fatalf("with a limit of %d, %d bytes are held and %d are counted: %v", limit, held, budget.held, budget.Err())
		}
	}
}

func TestASetThatFitsMakesNoFileHoweverOftenItsRowsChange(t *testing.T) {
	budget := NewBudget(1_500_000)
	defer budget.Close()
	set := budget.NewSet()
	for seq := range int64(20_000) {
		set.Put(numbered(seq%1000, seq, 1000))
		if set.file.file != nil {
			t.Fatalf("it spilled at %d", seq)
		}
	}
}

func TestASetStaysInMemoryWhereNoFileCanBeMade(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	budget := NewBudget(1)
	defer budget.Close()
	set, e := budget.NewSet(), numbered(1, 1, 10)
	set.Put(e)
	if set.Get(e.Key).Text() != e.Text() || budget.Err() != nil {
		t.Fatalf("the row was lost: %v", budget.Err())
	}
}

func TestABudgetReportsAFileThatCannotBeRead(t *testing.T) {
	budget := NewBudget(1)
	set, e := budget.NewSet(), numbered(1, 1, 10)
	set.Put(e)
	defer budget.Close()
	_ = set.file.file.Close()
	set.Get(e.Key)
	if budget.Err() == nil {
		t.Fatal("the row reads as absent, with no error")
	}
}
