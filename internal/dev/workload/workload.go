// Package workload generates a seeded history of a busy bus, for benchmarks and tests.
//
// It has 100 agents and 20 channels. About 80% of its records are messages, with
// 600-byte bodies and five recipients on average; a fifth are keyed, a fifth are
// replies, and one in twenty is left awaiting an answer. 15% are claims and releases
// of 1 to 4 among 5,000 paths. The rest are joins, leaves and read marks.
package workload

import (
	"bufio"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/refold/refold/bus"
)

const (
	agents, channels, paths = 100, 20, 5000
	channelSize             = 7 // six hear each of the four messages in five that go to a channel
	bodySize                = 600
)

type generator struct {
	*rand.Rand
	seq     int64
	now     time.Time
	members [channels][]string
	recent  []int64      // messages
	asked   []bus.Record // questions that will be answered
	leases  []bus.Record
	held    map[string]bool
	prose   string
}

// Records returns the first n records of a seed's history.
func Records(seed uint64, n int) iter.Seq[bus.Record] {
	return func(yield func(bus.Record) bool) {
		g := generator{Rand: rand.New(rand.NewPCG(seed, 0)), now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), held: map[string]bool{}}
		words := strings.Fields("the build is green after a rebase on main but one test in parser still fails so please review this change to src before I merge it")
		for len(g.prose) < 8*bodySize {
			g.prose += words[g.IntN(len(words))] + " "
		}
		for range n {
			g.seq, g.now = g.seq+1, g.now.Add(time.Duration(g.IntN(2000))*time.Millisecond)
			r := g.next()
			if r.Seq, r.At = g.seq, g.now; !yield(r) {
				return
			}
		}
	}
}

// Write writes those records as JSON Lines.
func Write(w io.Writer, seed uint64, n int) error {
	out := bufio.NewWriterSize(w, 1<<20)
	for r := range Records(seed, n) {
		line, err := r.MarshalJSON()
		if err == nil {
			_, err = out.Write(append(line, '\n'))
		}
		if err != nil {
			return err
		}
	}
	return out.Flush()
}

func (g *generator) agent() string { return fmt.Sprintf("agent-%02d", g.IntN(agents)) }

func (g *generator) next() bus.Record {
	switch roll := g.IntN(100); {
	case g.seq <= channels*channelSize:
		return g.membership(int(g.seq) % channels)
	case roll < 80:
		return g.message()
	case roll < 95 && g.IntN(800) < len(g.leases):
		return g.release()
	case roll < 95:
		return g.claim()
	case roll < 97:
		return g.membership(g.IntN(channels))
	default:
		return bus.Record{Kind: "read", From: g.agent(), Through: g.seq - 1 - g.Int64N(100)}
	}
}

// id looks like a UUIDv7: it rises with time.
func (g *generator) id() string {
	ms := g.now.UnixMilli()
	return fmt.Sprintf("%08x-%04x-7%03x-%04x-%012x", ms>>16, ms&0xffff, g.IntN(1<<12), 0x8000|g.IntN(1<<14), g.Int64N(1<<48))
}

func (g *generator) membership(c int) bus.Record {
	r := bus.Record{Kind: "join", To: fmt.Sprintf("#channel-%02d", c)}
	if members := g.members[c]; len(members) >= channelSize+g.IntN(2) {
		r.Kind, r.From, g.members[c] = "leave", members[0], members[1:]
		return r
	}
	for r.From == "" || slices.Contains(g.members[c], r.From) {
		r.From = g.agent()
	}
	g.members[c] = append(g.members[c], r.From)
	return r
}

func (g *generator) message() bus.Record {
	start := g.IntN(len(g.prose) - bodySize)
	r := bus.Record{Kind: "message", From: g.agent(), To: g.agent(), ID: g.id(), Type: bus.Info, Text: g.prose[start : start+bodySize]}
	r.Recipients = []string{r.To}
	if c := g.IntN(channels); g.IntN(5) > 0 {
		r.From, r.To = g.members[c][g.IntN(len(g.members[c]))], fmt.Sprintf("#channel-%02d", c)
		r.Recipients = slices.DeleteFunc(slices.Sorted(slices.Values(g.members[c])), func(a string) bool { return a == r.From })
	}
	if g.IntN(5) == 0 {
		r.Key = fmt.Sprintf("%016x", g.Uint64())
	}
	switch roll := g.IntN(20); {
	case roll < 2: // one question in two is answered
		r.Type, r.Mentions = bus.Question, r.Recipients[:1]
		if r.Text = ("@" + r.Mentions[0] + " " + r.Text)[:bodySize]; roll == 0 {
			g.asked = append(g.asked, bus.Record{Seq: g.seq, To: r.Mentions[0]})
		}
	case roll < 6 && len(g.asked) > 0:
		r.From, r.Answers, g.asked = g.asked[0].To, []int64{g.asked[0].Seq}, g.asked[1:]
	case roll < 6 && len(g.recent) > 0:
		r.Answers = []int64{g.recent[g.IntN(len(g.recent))]}
	default:
		g.recent = append(g.recent[max(0, len(g.recent)-99):], g.seq)
	}
	return r
}

func (g *generator) claim() bus.Record {
	r := bus.Record{Kind: "claim", From: g.agent(), Operation: g.id(), Until: g.now.Add(time.Hour)}
	for n := 1 + g.IntN(4); len(r.Resources) < n; {
		i := g.IntN(paths)
		if path := fmt.Sprintf("src/pkg%02d/file%04d.go", i%50, i); !g.held[path] {
			r.Resources, g.held[path] = append(r.Resources, path), true
		}
	}
	g.leases = append(g.leases, r)
	return r
}

func (g *generator) release() bus.Record {
	i := g.IntN(len(g.leases))
	claim := g.leases[i]
	g.leases = slices.Delete(g.leases, i, i+1)
	for _, path := range claim.Resources {
		delete(g.held, path)
	}
	return bus.Record{Kind: "release", From: claim.From, Resources: claim.Resources}
}
