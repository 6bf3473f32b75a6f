package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/internal/dev/tally"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/replay/postgres"
	"github.com/refold/refold/typedtable"
)

// This file measures a service under load.

const manyWriters = 64

func measureLoad() {
	onSQLite := func() string { return fresh("load.db") }
	fmt.Println("\na service on SQLite")
	measureScaling(onSQLite())
	measureService(onSQLite, onSQLite)
	server := os.Getenv("REFOLD_POSTGRES_URL")
	if server == "" {
		return
	}
	near := func() string { return inSchema(server) }
	far := func() string { return distant(near()) }
	fmt.Println("\na service on PostgreSQL, 1 ms away unless it says otherwise")
	measureAgainstPgx(far())
	measureService(far, near)
}

// measureService takes two ways to make an empty database, of which the second is as near as can be.
func measureService(far, near func() string) {
	measureBackground(far)
	for _, records := range []int{1000, 100_000} {
		measureCatchUp(far, records)
	}
	measureLoneWriter(near)
	measureEntityReads(near)
}

func openTally(target string, deferred bool) *replay.Store {
	return must(replay.Open(ctx, target, tally.Schema(deferred), replay.Options{Backend: postgres.Backend()}))
}

func closeIfRight(store *replay.Store) {
	if result := must(store.Compare(ctx, replay.CompareOptions{})); !result.Equal {
		check(fmt.Errorf("the tables are wrong: %+v", result))
	}
	check(store.Close())
}

// rate returns a contender's run, which gives the writes a second of some goroutines. Each has a thousand entities of its own.
func rate(writers int, write func(entity string)) func() float64 {
	return func() float64 {
		var running sync.WaitGroup
		var writes atomic.Int64
		start := time.Now()
		for writer := range writers {
			running.Go(func() {
				for time.Since(start) < 2*time.Second {
					write(fmt.Sprint("entity-", writer, "-", rand.IntN(1000)))
					writes.Add(1)
				}
			})
		}
		running.Wait()
		return float64(writes.Load()) / time.Since(start).Seconds()
	}
}

func appendTo(store *replay.Store) func(string) {
	return func(entity string) { must(store.Append(ctx, tally.Record(entity, "a note"))) }
}

// commandOn reads an entity's row, and appends unless the entity has had a record since.
func commandOn(store *replay.Store) func(string) {
	return func(entity string) {
		since := capability.Query{Where: []capability.Match{tally.MentionOf.Where(typedtable.Eq("entity", entity))}}
		check(store.Read(ctx, func(s *replay.Snapshot) error {
			_, _, err := tally.Totals.Get(s, entity)
			since.After = s.AsOf()
			return err
		}))
		must(store.AppendUnless(ctx, []capability.Query{since}, tally.Record(entity, "a note")))
	}
}

func measureScaling(target string) {
	store := openTally(target, false)
	defer closeIfRight(store)
	r := alternate(*runs, nil, contender{"one", rate(1, appendTo(store))}, contender{"many", rate(manyWriters, appendTo(store))})
	fmt.Printf("  %d goroutines: %.0f appends/s, one %.0f: %.1f×\n", manyWriters, r["many"], r["one"], r["many"]/r["one"])
}

const createPlainTables = `CREATE TABLE plain_row (seq bigserial PRIMARY KEY, kind text, at bigint);
CREATE TABLE plain_mention (seq bigint PRIMARY KEY, entity text, note text);
CREATE TABLE plain_versioned (seq bigint PRIMARY KEY, entity text, note text, version bigint, UNIQUE (entity, version));
CREATE TABLE plain_totals (entity text PRIMARY KEY, records bigint, note text)`

// plainWrite reads an entity's row, and then writes in one batch, with no lock.
func plainWrite(pool *pgxpool.Pool, expectsVersion bool) func(string) {
	return func(entity string) {
		var records int64
		err := pool.QueryRow(ctx, "SELECT records FROM plain_totals WHERE entity = $1", entity).Scan(&records)
		if !errors.Is(err, pgx.ErrNoRows) {
			check(err)
		}
		var batch pgx.Batch
		batch.Queue("INSERT INTO plain_row (kind, at) VALUES ('mentioned', $1)", time.Now().UnixMicro())
		if expectsVersion {
			batch.Queue("INSERT INTO plain_versioned VALUES (lastval(), $1, 'a note', $2)", entity, records+1)
		} else {
			batch.Queue("INSERT INTO plain_mention VALUES (lastval(), $1, 'a note')", entity)
		}
		batch.Queue("INSERT INTO plain_totals VALUES ($1, $2, 'a note') ON CONFLICT (entity) DO UPDATE SET records = $2", entity, records+1)
		check(pool.SendBatch(ctx, &batch).Close())
	}
}

func measureAgainstPgx(target string) {
	store := openTally(target, false)
	defer closeIfRight(store)
	pool := must(pgxpool.New(ctx, target+"&pool_max_conns=32"))
	defer pool.Close()
	must(pool.Exec(ctx, createPlainTables))
	contenders := []contender{
		{"appends", rate(manyWriters, appendTo(store))}, {"plain", rate(manyWriters, plainWrite(pool, false))},
		{"commands", rate(manyWriters, commandOn(store))}, {"versioned", rate(manyWriters, plainWrite(pool, true))},
	}
	alternate(1, nil, contenders...) // This opens the connections, and prepares the statements.
	r := alternate(*runs, nil, contenders...)
	const format = "  %d writers: %.0f %s/s, %s %.0f: %.2f×\n"
	fmt.Printf(format, manyWriters, r["appends"], "appends", "plain pgx with no lock", r["plain"], r["appends"]/r["plain"])
	fmt.Printf(format, manyWriters, r["commands"], "commands", "pgx with an expected version", r["versioned"], r["commands"]/r["versioned"])
}

// measureBackground also reports the least share of the records that any background work had done when the writers stopped.
func measureBackground(target func() string) {
	share := 1.0
	beside := func(background bool) func() float64 {
		return func() float64 {
			store := openTally(target(), background)
			defer closeIfRight(store)
			if !background {
				return rate(manyWriters, appendTo(store))()
			}
			defer startBackground(store)()
			appends := rate(manyWriters, appendTo(store))()
			status := must(store.Status(ctx))
			least := status.Projections[1].Position
			for _, s := range status.Subscriptions {
				least = min(least, s.Position)
			}
			share = min(share, float64(least)/float64(status.Head))
			return appends
		}
	}
	r := alternate(*runs, nil, contender{"beside", beside(true)}, contender{"alone", beside(false)})
	fmt.Printf("  beside four batched subscriptions and a deferred projection: %.0f appends/s, alone %.0f: %.2f×; the slowest had done %.0f%%\n",
		r["beside"], r["alone"], r["beside"]/r["alone"], 100*share)
}

// startBackground returns once all of the work has dealt with a first record.
func startBackground(store *replay.Store) (stop func()) {
	running, cancel := context.WithCancel(ctx)
	var work, started sync.WaitGroup
	work.Go(func() { _ = store.KeepUp(running) })
	for i := range 4 {
		started.Add(1)
		start := sync.OnceFunc(started.Done)
		idle := func(ctx context.Context, _ capability.Record) error {
			start()
			return ctx.Err()
		}
		work.Go(func() {
			_ = store.Subscribe(running, replay.Subscription{Name: fmt.Sprint(i), Batch: 256, Handle: idle})
		})
	}
	check(store.WaitFor(ctx, tally.LateTotals.Name(), must(store.Append(ctx, tally.Record("first", "")))))
	started.Wait()
	return func() {
		cancel()
		work.Wait()
	}
}

// measureCatchUp gives each entity five records on average, scattered through history.
func measureCatchUp(target func() string, records int) {
	var store *replay.Store
	catchUp := func() float64 {
		name := target()
		store = openTally(name, false)
		random := rand.New(rand.NewPCG(1, 2))
		history := make([]capability.Record, records)
		for i := range history {
			history[i] = tally.Record(fmt.Sprint("entity-", random.IntN(records/5)), "a note")
		}
		must(store.AppendUnless(ctx, nil, history...))
		check(store.Close())
		store = openTally(name, true)
		return timed(func() { check(store.CatchUp(ctx)) })
	}
	rebuild := func() float64 {
		defer closeIfRight(store)
		return timed(func() { must(store.Rebuild(ctx, replay.RebuildOptions{Only: []string{tally.LateTotals.Name()}})) })
	}
	t := alternate(*runs, nil, contender{"catch-up", catchUp}, contender{"rebuild", rebuild})
	fmt.Printf("  a new deferred projection, %d records: %.3f s, a rebuild %.3f s: %.2f×\n", records, t["catch-up"], t["rebuild"], t["catch-up"]/t["rebuild"])
}

func measureLoneWriter(target func() string) {
	const second = "release/tally-worker"
	if !isBuilt(second) {
		return
	}
	appends := func(program string) contender {
		return contender{program, func() float64 {
			return must(strconv.ParseFloat(string(must(command(program, "time", target()).Output())), 64))
		}}
	}
	t := alternate(5**runs, nil, appends(second), appends("tally-worker"))
	fmt.Printf("  one writer, at no distance: %.0f µs, the second release %.0f µs: %.2f×\n", t["tally-worker"]*1e3, t[second]*1e3, t["tally-worker"]/t[second])
}

type entityRef struct {
	ID string `db:"id,index"`
}

var entityOf = capability.New[entityRef]("entity")

// measureEntityReads reads the ten records of each of some entities, in histories where each kind has a table of its own.
func measureEntityReads(target func() string) {
	const records = 5000
	reads := func(kinds int) func() float64 {
		schema := replay.Schema{Name: "kinds"}
		var history []capability.Record
		var bodies []*capability.Capability[tally.Mention]
		for i := range kinds {
			bodies = append(bodies, capability.New[tally.Mention](fmt.Sprint("body", i)))
			schema.Kinds = append(schema.Kinds, capability.NewKind(fmt.Sprint("kind", i), entityOf, bodies[i]))
		}
		for i := range records {
			entity, body := entityOf.With(entityRef{fmt.Sprint(i / 10)}), bodies[i%kinds].With(tally.Mention{Note: "a note"})
			history = append(history, schema.Kinds[i%kinds].New(entity, body))
		}
		return func() float64 {
			store := must(replay.Open(ctx, target(), schema, replay.Options{Backend: postgres.Backend()}))
			defer store.Close()
			must(store.AppendUnless(ctx, nil, history...))
			return timed(func() {
				for entity := range records / 10 {
					readEntity(store, fmt.Sprint(entity))
				}
			}) / (records / 10)
		}
	}
	t := alternate(*runs, nil, contender{"few", reads(3)}, contender{"some", reads(10)}, contender{"many", reads(50)})
	fmt.Printf("  one entity's records, at no distance: %.0f µs with 3 kinds; %.2f× with 10, and %.2f× with 50\n",
		t["few"]*1e6, t["some"]/t["few"], t["many"]/t["few"])
}

func readEntity(store *replay.Store, entity string) {
	check(store.Read(ctx, func(s *replay.Snapshot) error {
		found := 0
		for _, err := range s.Records(capability.Query{Where: []capability.Match{entityOf.Where(typedtable.Eq("id", entity))}}) {
			check(err)
			found++
		}
		if found != 10 {
			return fmt.Errorf("entity %s has %d records", entity, found)
		}
		return nil
	}))
}
