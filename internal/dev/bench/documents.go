package main

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
)

// The same audit of support tickets, as a schema file and as the script that someone would write.
var (
	//go:embed tickets.star
	ticketsSchema []byte
	//go:embed tickets.mjs
	ticketsScript []byte
)

type (
	ticket struct {
		Title    string    `json:"title"`
		Reporter person    `json:"reporter"`
		State    string    `json:"state"`
		Minutes  int       `json:"minutes"`
		Comments []comment `json:"comments"`
	}
	person struct {
		Name string `json:"name"`
		Team string `json:"team"`
	}
	comment struct {
		By      string `json:"by"`
		Text    string `json:"text"`
		Minutes int    `json:"minutes"`
	}
)

// writeTickets makes a log, and a right table of documents. Fifty tickets are open at a time, and each gets six comments on average.
func writeTickets(path string, records int) {
	db := plain(path, "OFF")
	defer db.Close()
	tx := must(db.BeginTx(ctx, nil))
	p := preparedIn(tx)
	p.exec("CREATE TABLE events (seq INTEGER PRIMARY KEY, ticket TEXT, kind TEXT, data TEXT)")
	p.exec("CREATE TABLE tickets (id TEXT PRIMARY KEY, doc TEXT)")
	random := rand.New(rand.NewPCG(1, 2))
	someone := func() string { return fmt.Sprint("user-", random.IntN(400)) }
	tickets := map[string]*ticket{}
	var open [50]string
	for seq := range records {
		id := &open[random.IntN(len(open))]
		log := func(kind string, payload []byte) {
			p.exec("INSERT INTO events (ticket, kind, data) VALUES ($1, $2, $3)", *id, kind, string(payload))
		}
		switch t := tickets[*id]; {
		case t == nil:
			*id = fmt.Sprint("ticket-", seq)
			t = &ticket{Title: fmt.Sprint("Report ", seq), Reporter: person{someone(), "support"}, State: "open", Comments: []comment{}}
			tickets[*id] = t
			log("Filed", must(json.Marshal(t)))
		case random.IntN(7) > 0:
			c := comment{By: someone(), Text: fmt.Sprint("Tried build ", random.IntN(9000)), Minutes: random.IntN(60)}
			t.Comments = append(t.Comments, c)
			t.Minutes += c.Minutes
			log("Commented", must(json.Marshal(c)))
		default:
			t.State = "closed"
			log("Closed", []byte("{}"))
			*id = ""
		}
	}
	for id, t := range tickets {
		p.exec("INSERT INTO tickets VALUES ($1, $2)", id, string(must(json.Marshal(t))))
	}
	check(tx.Commit())
}

// measureDocuments times whole processes, each of which fails unless it finds the table right.
func measureDocuments(records int) {
	path, schema, script := fresh("tickets.db"), fresh("tickets.star"), fresh("tickets.mjs")
	writeTickets(path, records)
	check(os.WriteFile(schema, ticketsSchema, 0o600))
	check(os.WriteFile(script, ticketsScript, 0o600))
	t := alternate(*runs, nil,
		contender{"file", process("replay-and-compare", path, "--schema", schema)},
		contender{"baseline", process(baseline("replay-and-compare"), path, "--schema", schema)},
		contender{"script", func() float64 { return timed(func() { check(exec.CommandContext(ctx, "node", script, path).Run()) }) }})
	fmt.Printf("\n%d records of JSON documents\n", records)
	const format = "  an audit %.2f s: %.2f× the time of a Node script, and %.2f× that of %s\n"
	fmt.Printf(format, t["file"], t["file"]/t["script"], t["file"]/t["baseline"], baseline("replay-and-compare"))
}
