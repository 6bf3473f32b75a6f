package main

import (
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/replay/postgres"
	"github.com/refold/refold/typedtable"
)

// job is the size of some work. Each dimension can grow by itself.
type job struct{ keys, tables, width, skipped, followers int }

// dimensions gives the job that each dimension makes at a scale of 1 or 10.
var dimensions = []struct {
	name string
	at   func(scale int) job
}{
	{"keys", func(scale int) job { return job{keys: 2000 * scale, tables: 1, width: 20} }},
	{"tables", func(scale int) job { return job{keys: 20, tables: 20 * scale, width: 20} }},
	{"row width", func(scale int) job { return job{keys: 200, tables: 1, width: 10_000 * scale} }},
	{"skipped records", func(scale int) job { return job{keys: 2000, tables: 1, width: 20, skipped: 1000 * scale} }},
	{"followers", func(scale int) job { return job{keys: 200, tables: 1, width: 20, followers: 10 * scale} }},
}

var growthSteps = []string{"append", "rebuild", "online", "compare", "read"}

// measureGrowth prints each step's time at ten times the size, against ten times its time.
func measureGrowth() {
	measureGrowthOn("SQLite", func() string { return fresh("growth.db") })
	if url := os.Getenv("REFOLD_POSTGRES_URL"); url != "" {
		measureGrowthOn("PostgreSQL", func() string { return inSchema(url) })
	}
}

func measureGrowthOn(database string, newTarget func() string) {
	fmt.Printf("\n%s at ten times the size, against linear growth\n", database)
	for _, dimension := range dimensions {
		ratios := map[string][]float64{}
		for range *runs {
			small := dimension.at(1).run(newTarget())
			large := dimension.at(10).run(newTarget())
			for _, step := range growthSteps {
				ratios[step] = append(ratios[step], large[step]/(10*small[step]))
			}
		}
		fmt.Printf("  %-16s", dimension.name)
		for _, step := range growthSteps {
			fmt.Printf("  %s %.2f×", step, quantile(ratios[step], 0.5))
		}
		fmt.Println()
	}
}

type note struct {
	Key  string `db:"key"`
	Text string `db:"text"`
}

type noteRow struct {
	Key   string `db:"key,key"`
	Text  string `db:"text"`
	Edits int64  `db:"edits"`
}

var (
	noteOf = capability.New[note]("note")
	noted  = capability.NewKind("noted", noteOf)
)

// schema has one projection, which reads and writes a row of every table for each record.
func (j job) schema() replay.Schema {
	tables := make([]*typedtable.Table[string, noteRow], j.tables)
	for i := range tables {
		tables[i] = typedtable.New[string, noteRow]("notes_" + strconv.Itoa(i))
	}
	notes := projection.New("notes", projection.Stamp{Version: 1}, func(p *projection.Plan) {
		input := projection.Read(p, noteOf)
		var states []*projection.State[string, noteRow]
		for _, table := range tables {
			states = append(states, projection.Keep(p, table))
		}
		p.On(noted, func(capability.Header) error {
			for _, state := range states {
				was, _ := state.Get(input.Row().Key)
				state.Put(noteRow{Key: input.Row().Key, Text: input.Row().Text, Edits: was.Edits + 1})
			}
			return nil
		})
	})
	return replay.Schema{Name: "growth", Kinds: []*capability.Kind{noted}, Projections: []*projection.Projection{notes}}
}

// run does the job on a new store, and returns the seconds that each step took.
func (j job) run(target string) map[string]float64 {
	store := must(replay.Open(ctx, target, j.schema(), replay.Options{Backend: postgres.Backend()}))
	defer store.Close()
	var skip []int64
	for i := range j.skipped {
		skip = append(skip, int64(1+i*(j.keys+j.skipped)/j.skipped))
	}
	seconds := map[string]float64{}
	seconds["append"] = timed(func() { j.appendAll(store) })
	seconds["rebuild"] = timed(func() { must(store.Rebuild(ctx, replay.RebuildOptions{Skip: skip})) })
	seconds["online"] = timed(func() { must(store.Rebuild(ctx, replay.RebuildOptions{Online: true})) })
	seconds["compare"] = timed(func() {
		if !must(store.Compare(ctx, replay.CompareOptions{})).Equal {
			log.Panic("the tables differ from a replay")
		}
	})
	seconds["read"] = timed(func() { j.readInPages(store) })
	return seconds
}

// appendAll appends in twenty transactions, and waits until every follower has every record.
func (j job) appendAll(store *replay.Store) {
	const transactions = 20
	records := j.keys + j.skipped
	var followers sync.WaitGroup
	for range j.followers {
		followers.Go(func() { follow(store, records) })
	}
	text := strings.Repeat("x", j.width)
	for first := range transactions {
		check(store.Write(ctx, func(tx *replay.Tx) error {
			for key := first; key < records; key += transactions {
				must(tx.Append(noted.New(noteOf.With(note{Key: strconv.Itoa(key), Text: text}))))
			}
			return nil
		}))
	}
	followers.Wait()
}

func follow(store *replay.Store, records int) {
	for _, err := range store.Follow(ctx, capability.Query{Limit: records}) {
		check(err)
	}
}

// readInPages reads all of history, twenty records to a snapshot.
func (j job) readInPages(store *replay.Store) {
	query := capability.Query{Limit: 20}
	read := 0
	for range j.keys / query.Limit {
		check(store.Read(ctx, func(s *replay.Snapshot) error {
			for record, err := range s.Records(query) {
				check(err)
				query.After = record.Seq
				read++
			}
			return nil
		}))
	}
	if read != j.keys {
		log.Panicf("read %d records of %d", read, j.keys)
	}
}
