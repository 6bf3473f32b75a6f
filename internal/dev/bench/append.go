package main

import (
	"bufio"
	"database/sql"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/refold/refold/bus"
)

var body = strings.Repeat("a message ", 60)

// joined opens a bus with a channel of six.
func joined(target string, relaxed bool) *bus.Bus {
	b := open(target, relaxed)
	for i := range 6 {
		must(b.Join(ctx, fmt.Sprint("agent-", i), "#build"))
	}
	return b
}

func send(b *bus.Bus) { must(b.Send(ctx, bus.Message{From: "agent-0", To: "#build", Text: body})) }

// plainSend writes the same rows as send, with statements that are prepared once.
func (p prepared) plainSend() {
	text := func(s string) sql.NullString { return sql.NullString{String: s, Valid: true} }
	r := record{sender: text("agent-0"), target: text("#build"), id: text(must(uuid.NewV7()).String()), messageType: text("info")}
	p.exec("BEGIN IMMEDIATE")
	p.get("SELECT max(seq) + $1 FROM bus_row", 1, &r.seq)
	var recipients []string
	rows := must(p.statement("SELECT agent FROM channel_members WHERE channel = $1 AND agent <> $2 ORDER BY agent").QueryContext(ctx, r.target.String, r.sender.String))
	for agent := ""; rows.Next(); recipients = append(recipients, agent) {
		check(rows.Scan(&agent))
	}
	check(rows.Err())
	p.exec("INSERT INTO bus_row VALUES ($1, $2, $3)", r.seq, "message", time.Now().UnixMicro())
	p.exec("INSERT INTO bus_authored VALUES ($1, $2)", r.seq, r.sender.String)
	p.exec("INSERT INTO bus_addressed VALUES ($1, $2)", r.seq, r.target.String)
	p.exec("INSERT INTO bus_message VALUES ($1, $2, $3)", r.seq, r.id.String, "info")
	p.exec("INSERT INTO bus_content VALUES ($1, $2)", r.seq, body)
	p.exec("INSERT INTO bus_delivered VALUES ($1, $2, $3)", r.seq, string(must(json.Marshal(recipients))), "[]")
	p.projectMessage(&r, recipients, nil)
	p.exec("COMMIT")
}

func measureAppends() {
	const block = 1000 // appends, so that each sample has its share of checkpoints
	fmt.Println("\nlive appends on SQLite")
	for _, synchronous := range []string{"FULL", "NORMAL"} {
		b, path := joined(fresh("live.db"), synchronous != "FULL"), fresh("plain.db")
		check(joined(path, false).Close())
		db := plain(path, synchronous)
		p := prepared{db.Prepare, map[string]*sql.Stmt{}}
		times := func(fn func()) func() float64 {
			return func() float64 {
				return timed(func() {
					for range block {
						fn()
					}
				})
			}
		}
		t := alternate(3**runs, nil, contender{"bus", times(func() { send(b) })}, contender{"plain", times(p.plainSend)})
		fmt.Printf("  synchronous=%-6s  %.0f µs, plain SQL %.0f µs: %.2f×\n", synchronous, t["bus"]/block*1e6, t["plain"]/block*1e6, t["bus"]/t["plain"])
		check(b.Close())
		check(db.Close())
		verify := identical(func() *sql.DB { return plain(path, "FULL") }, tableNames()...)
		rebuild(path)
		verify("plain SQL")
	}
	measureWriters(fresh("live.db"))
}

// measureWriters reports latency with a store for each writer, and the delay to a watcher.
func measureWriters(target string) {
	const appends = 4000
	b := joined(target, false)
	defer b.Close()
	for _, writers := range []int{1, 8} {
		latencies := make([]float64, appends)
		var group sync.WaitGroup
		total := timed(func() {
			for w := range writers {
				group.Go(func() {
					own := open(target, false)
					defer own.Close()
					for i := w; i < appends; i += writers {
						latencies[i] = timed(func() { send(own) })
					}
				})
			}
			group.Wait()
		})
		fmt.Printf("  %d writers: %.0f appends/s, p50 %.2f ms, p99 %.2f ms\n", writers, appends/total, quantile(latencies, 0.5)*1e3, quantile(latencies, 0.99)*1e3)
	}
	head := must(b.Join(ctx, "watcher", "#other")).Seq
	const samples = 100
	here, there := make(chan time.Time, samples+1), make(chan time.Time, samples+1)
	go func() {
		for _, err := range b.Log(ctx, bus.LogQuery{After: head, Limit: samples, Follow: true}) {
			check(err)
			here <- time.Now()
		}
	}()
	follower := command("agent-bus", "--db", target, "log", "--follow", "--after", fmt.Sprint(head), "--limit", fmt.Sprint(samples))
	lines := bufio.NewScanner(must(follower.StdoutPipe()))
	check(follower.Start())
	go func() {
		for lines.Scan() {
			there <- time.Now()
		}
	}()
	var near, far []float64
	for i := range samples {
		time.Sleep(20*time.Millisecond + time.Duration(i%15)*time.Millisecond)
		send(b)
		committed := time.Now()
		near, far = append(near, (<-here).Sub(committed).Seconds()), append(far, (<-there).Sub(committed).Seconds())
	}
	check(follower.Wait())
	fmt.Printf("  commit to watcher: p50 %.2f ms in this process; p50 %.1f ms, p95 %.1f ms in another\n", quantile(near, 0.5)*1e3, quantile(far, 0.5)*1e3, quantile(far, 0.95)*1e3)
}
