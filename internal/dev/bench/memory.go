package main

import (
	"database/sql"
	"fmt"
	"strconv"
	"strings"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/typedtable"
)

type profile struct {
	ID     int64  `db:"id,key"`
	Visits int64  `db:"visits"`
	Text   string `db:"text"`
}

var (
	visited  = capability.NewKind("visited")
	profiles = typedtable.New[int64, profile]("profiles")
)

// stateJob is a history in which each record reads and replaces one row. The rows take turns in a scattered order.
type stateJob struct{ records, rows, width int }

func (j stateJob) create() (path string) {
	path = fresh("state.db")
	store := must(replay.Open(ctx, path, replay.Schema{Name: "site", Kinds: []*capability.Kind{visited}}, replay.Options{}))
	defer store.Close()
	check(store.Write(ctx, func(tx *replay.Tx) error {
		for range j.records {
			must(tx.Append(visited.New()))
		}
		return nil
	}))
	return path
}

func (j stateJob) rebuild(most *cost, path string, budget int) func() float64 {
	return watched(most, "bench", "state", path, strconv.Itoa(j.rows), strconv.Itoa(j.width), strconv.Itoa(budget))
}

// rebuildState is the process that a stateJob runs.
func rebuildState(args []string) {
	rows, width, budget := must(strconv.Atoi(args[1])), must(strconv.Atoi(args[2])), must(strconv.Atoi(args[3]))
	text := strings.Repeat("x", width)
	visits := projection.New("visits", projection.Stamp{}, func(p *projection.Plan) {
		state := projection.Keep(p, profiles)
		p.On(visited, func(h capability.Header) error {
			const largePrime = 2_654_435_761
			id := h.Seq * largePrime % int64(rows)
			was, _ := state.Get(id)
			state.Put(profile{id, was.Visits + 1, text})
			return nil
		})
	})
	schema := replay.Schema{Name: "site", Kinds: []*capability.Kind{visited}, Projections: []*projection.Projection{visits}}
	store := must(replay.Open(ctx, args[0], schema, replay.Options{OnStale: replay.LeaveStale, MemoryBudget: int64(budget)}))
	defer store.Close()
	must(store.Rebuild(ctx, replay.RebuildOptions{}))
}

func measureScatteredState(records int) {
	job := stateJob{records: records, rows: records / 4, width: 500}
	path := job.create()
	var free, bound cost
	job.rebuild(new(cost), path, -1)()
	t := alternate(*runs, identical(func() *sql.DB { return plain(path, "OFF") }, "profiles"),
		contender{"free", job.rebuild(&free, path, -1)},
		contender{"bound", job.rebuild(&bound, path, job.rows*job.width/10)})
	fmt.Printf("\n%d records, with state ten times the budget\n", records)
	fmt.Printf("  a rebuild %.2f s, peak %d MiB: %.2f× the time with no budget, whose peak is %d MiB\n", t["bound"], bound.peak, t["bound"]/t["free"], free.peak)
}

func measureWideState(rows int) {
	job := stateJob{records: rows, rows: rows, width: 2000}
	path := job.create()
	var most cost
	seconds := job.rebuild(&most, path, 0)()
	fmt.Printf("\n%d carried rows of 2 kB, with the default budget: a rebuild %.2f s, peak %d MiB\n", rows, seconds, most.peak)
	fresh("state.db")
}
