package bus_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/refold/refold/bus"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/replay"
)

// joined returns every path of up to some depth, with these parts.
func joined(parts []string, depth int) []string {
	if depth == 0 {
		return nil
	}
	paths := slices.Clone(parts)
	for _, rest := range joined(parts, depth-1) {
		for _, part := range parts {
			paths = append(paths, part+"/"+rest)
		}
	}
	return paths
}

// covered says which of some paths a resource covers, by a regular expression. It shares no code with the bus.
func covered(resource string, paths []string) map[string]bool {
	expression := strings.NewReplacer(`\*\*/`, `([^/]+/)*`, `\*\*`, `.+`, `\*`, `[^/]*`).Replace(regexp.QuoteMeta(resource))
	matches := regexp.MustCompile("^" + expression + "$").MatchString
	set := map[string]bool{}
	for _, path := range paths {
		if matches(path) {
			set[path] = true
		}
	}
	return set
}

func TestNoTwoAgentsEverCoverOnePath(t *testing.T) {
	t.Parallel()
	// Any two of these resources that overlap have one of these paths in common.
	paths := joined([]string{"a", "é", "aé", "a[", "a[é", "(a"}, 4)
	resources := joined([]string{"a", "é", "aé", "a[", "(a", "*", "a*", "*é", "**"}, 2)
	resources = append(resources, "a/**/é", "a/*/é", "a/a/é", "a/é/a")
	covers := map[string]map[string]bool{}
	for _, resource := range resources {
		covers[resource] = covered(resource, paths)
	}
	share := func(a, b string) bool {
		for path := range covers[a] {
			if covers[b][path] {
				return true
			}
		}
		return false
	}
	Each(t, func(t *testing.T, db DB) {
		c, random := newClock(), rand.New(rand.NewPCG(5, 6))
		b := bus.New(db.Open(bus.Schema(), replay.Options{Now: c.now}))
		var held []bus.Holder
		for range 600 {
			c.Time = c.Add(time.Minute)
			held = slices.DeleteFunc(held, func(h bus.Holder) bool { return !h.Until.After(c.Time) })
			claim := bus.Claim{Agent: []string{"ann", "bob", "cy"}[random.IntN(3)], Force: random.IntN(12) == 0}
			claim.TTL = time.Duration(1+random.IntN(30)) * time.Minute
			for range 1 + random.IntN(2) {
				claim.Resources = append(claim.Resources, resources[random.IntN(len(resources))])
			}
			inTheWay := slices.DeleteFunc(slices.Clone(held), func(h bus.Holder) bool {
				return h.Agent == claim.Agent || !slices.ContainsFunc(claim.Resources, func(r string) bool { return share(r, h.Resource) })
			})
			_, err := b.Claim(ctx, claim)
			if claim.Force || len(inTheWay) == 0 {
				Check(t, err)
			} else {
				Equal(t, slices.SortedFunc(slices.Values(bus.Conflicts(err)), func(x, y bus.Holder) int { return strings.Compare(x.Resource, y.Resource) }), inTheWay)
				Equal(t, As[*bus.ConflictError](t, err).Holder, bus.Conflicts(err)[0])
			}
			held = Must(b.Holders(ctx))
			for i, h := range held {
				for _, other := range held[:i] {
					if h.Agent != other.Agent && share(h.Resource, other.Resource) {
						t.Fatalf("both are held: %+v and %+v", h, other)
					}
				}
			}
		}
		Clean(t, b.Store())
		imported := bus.New(db.Another().Open(bus.Schema()))
		Must(imported.Import(ctx, bytes.NewReader(export(b))))
		Equal(t, export(imported), export(b))
	})
}

func TestAHistoryWhosePatternsOverlapStillImports(t *testing.T) {
	b := bus.New(SQLite(t).Open(bus.Schema()))
	Must(b.Import(ctx, strings.NewReader(`{"kind":"claim","from":"ann","resources":["src/**"]}
{"kind":"claim","from":"bob","resources":["src/a.go"]}`)))
	Clean(t, b.Store())
	Equal(t, len(bus.Conflicts(Err(b.Claim(ctx, bus.Claim{Agent: "cy", Resources: []string{"src/a.go"}})))), 2)
	Equal(t, bus.Conflicts(errors.New("another error")), nil)
}

func TestAClaimCanWait(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		b := bus.New(db.Open(bus.Schema()))
		Must(b.Claim(ctx, bus.Claim{Agent: "ann", Resources: []string{"src/**"}}))
		Must(b.Claim(ctx, bus.Claim{Agent: "cy", Resources: []string{"docs"}, TTL: 300 * time.Millisecond}))
		claim := bus.Claim{Agent: "bob", Resources: []string{"src/a.go", "docs"}, Wait: 20 * time.Millisecond}
		Refused(t, Err(b.Claim(ctx, claim)), "held by ann")

		// One holder releases, and the other's lease ends.
		time.AfterFunc(50*time.Millisecond, func() { Must(b.Release(ctx, bus.Release{Agent: "di", HeldBy: "ann", Force: true})) })
		claim.Wait = time.Hour
		Equal(t, Must(b.Claim(ctx, claim)).Expired, []string{"docs"})
	})
}
