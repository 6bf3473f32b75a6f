package main

import (
	"database/sql"
	"encoding/json"
	"errors"
	"log"
	"slices"
	"strings"

	_ "github.com/mattn/go-sqlite3" // the baselines' driver
)

// busTables is each projection table, with its key.
var busTables = [][2]string{
	{"sent_source", "agent, seq"}, {"received_source", "agent, seq"}, {"message_identity", "seq"}, {"publication_keys", "sender, publication_key"},
	{"answered_source", "original, seq"}, {"awaiting_answer", "agent, seq"}, {"held_resources", "resource"}, {"claim_operations", "operation_id"},
	{"channel_members", "channel, agent"}, {"channel_activity", "channel"}, {"read_cursors", "agent"},
}

func tableNames() (names []string) {
	for _, t := range busTables {
		names = append(names, t[0])
	}
	return names
}

// plain opens SQLite with the pragmas of the engine's writer.
func plain(path, synchronous string) *sql.DB {
	db := must(sql.Open("sqlite3", "file:"+path+"?_mutex=no&_cache_size=-16384&_txlock=immediate&_synchronous="+synchronous))
	db.SetMaxOpenConns(1)
	must(db.ExecContext(ctx, "PRAGMA threads = 1; PRAGMA wal_autocheckpoint = 4096"))
	return db
}

// prepared runs statements in a transaction, preparing each once.
type prepared struct {
	prepare    func(string) (*sql.Stmt, error)
	statements map[string]*sql.Stmt
}

func preparedIn(tx *sql.Tx) prepared { return prepared{tx.Prepare, map[string]*sql.Stmt{}} }

func (p prepared) statement(text string) *sql.Stmt {
	if p.statements[text] == nil {
		p.statements[text] = must(p.prepare(text))
	}
	return p.statements[text]
}

func (p prepared) exec(text string, args ...any) { must(p.statement(text).ExecContext(ctx, args...)) }

// get scans a row, if there is one.
func (p prepared) get(text string, key any, into ...any) {
	if err := p.statement(text).QueryRowContext(ctx, key).Scan(into...); !errors.Is(err, sql.ErrNoRows) {
		check(err)
	}
}

// record is the columns that the bus's projections read: all but the body.
type record struct {
	seq, at                                               int64
	kind                                                  string
	sender, target, id, messageType, recipients, mentions sql.NullString
	answers, key, operation, claimed, expired, released   sql.NullString
	through, until, claim                                 sql.NullInt64
	forcedClaim, forcedRelease                            sql.NullBool
}

func list[T any](text sql.NullString) (items []T) {
	if text.Valid {
		check(json.Unmarshal([]byte(text.String), &items))
	}
	return items
}

// project makes one write for each projected row. owner says who holds a resource.
func (p prepared) project(r *record, owner func(resource string) string, hold func(resource, owner string)) {
	drop := func(resource string, anyone bool) {
		if holder := owner(resource); holder == "" || !anyone && holder != r.sender.String {
			log.Panicf("record %d: %s is not held", r.seq, resource)
		}
		p.exec("DELETE FROM held_resources WHERE resource = $1", resource)
		hold(resource, "")
	}
	switch r.kind {
	case "message":
		p.projectMessage(r, list[string](r.recipients), list[string](r.mentions))
	case "join":
		p.exec("INSERT INTO channel_members VALUES ($1, $2, $3) ON CONFLICT DO NOTHING", r.target.String, r.sender.String, r.seq)
	case "leave":
		p.exec("DELETE FROM channel_members WHERE channel = $1 AND agent = $2", r.target.String, r.sender.String)
	case "read":
		p.exec("INSERT INTO read_cursors VALUES ($1, $2) ON CONFLICT (agent) DO UPDATE SET through = excluded.through WHERE excluded.through > read_cursors.through", r.sender.String, r.through.Int64)
	case "claim":
		for _, resource := range list[string](r.expired) {
			drop(resource, true)
		}
		for _, resource := range list[string](r.claimed) {
			if holder := owner(resource); holder != "" && holder != r.sender.String {
				log.Panicf("record %d: %s is held", r.seq, resource)
			}
			p.exec("INSERT INTO held_resources VALUES ($1, $2, $3, $4) ON CONFLICT (resource) DO UPDATE SET claim_seq = excluded.claim_seq, until = excluded.until", resource, r.seq, r.sender.String, r.until)
			hold(resource, r.sender.String)
		}
		p.exec("INSERT INTO claim_operations VALUES ($1, $2)", r.operation.String, r.seq)
	case "release":
		for _, resource := range list[string](r.released) {
			drop(resource, r.forcedRelease.Bool)
		}
	}
}

func (p prepared) projectMessage(r *record, recipients, mentions []string) {
	sender, target := r.sender.String, r.target.String
	p.exec("INSERT INTO sent_source VALUES ($1, $2)", sender, r.seq)
	p.exec("INSERT INTO message_identity VALUES ($1, $2, $3)", r.seq, r.id.String, sender)
	if r.key.Valid {
		p.exec("INSERT INTO publication_keys VALUES ($1, $2, $3)", sender, r.key.String, r.seq)
	}
	for _, original := range list[int64](r.answers) {
		p.exec("INSERT INTO answered_source VALUES ($1, $2)", original, r.seq)
		p.exec("DELETE FROM awaiting_answer WHERE agent = $1 AND seq = $2", sender, original)
	}
	for _, agent := range recipients {
		p.exec("INSERT INTO received_source VALUES ($1, $2)", agent, r.seq)
		if t := r.messageType.String; t != "info" && t != "ack" && (agent == target || slices.Contains(mentions, agent)) {
			p.exec("INSERT INTO awaiting_answer VALUES ($1, $2)", agent, r.seq)
		}
	}
	if strings.HasPrefix(target, "#") {
		p.exec("INSERT INTO channel_activity VALUES ($1, 1, $2) ON CONFLICT (channel) DO UPDATE SET messages = channel_activity.messages + 1, last_seq = excluded.last_seq", target, r.seq)
	}
}

func emptied(db *sql.DB, clear string) *sql.Tx {
	tx := must(db.BeginTx(ctx, nil))
	for _, table := range tableNames() {
		must(tx.ExecContext(ctx, clear+" "+table))
	}
	return tx
}

// baselineA makes a point read of each capability table that a record's kind
// carries, and reads the holders again for each claim.
func baselineA(db *sql.DB) {
	tx := emptied(db, "DELETE FROM")
	p := preparedIn(tx)
	rows := must(tx.QueryContext(ctx, "SELECT seq, kind, at FROM bus_row ORDER BY seq"))
	for rows.Next() {
		var r record
		check(rows.Scan(&r.seq, &r.kind, &r.at))
		p.get("SELECT sender FROM bus_authored WHERE seq = $1", r.seq, &r.sender)
		switch r.kind {
		case "message":
			p.get("SELECT message_id, type FROM bus_message WHERE seq = $1", r.seq, &r.id, &r.messageType)
			p.get("SELECT recipients, mentions FROM bus_delivered WHERE seq = $1", r.seq, &r.recipients, &r.mentions)
			p.get("SELECT answers FROM bus_answering WHERE seq = $1", r.seq, &r.answers)
			p.get("SELECT publication_key FROM bus_keyed WHERE seq = $1", r.seq, &r.key)
			fallthrough
		case "join", "leave":
			p.get("SELECT target FROM bus_addressed WHERE seq = $1", r.seq, &r.target)
		case "read":
			p.get("SELECT through FROM bus_read_mark WHERE seq = $1", r.seq, &r.through)
		case "claim":
			p.get("SELECT operation_id, resources, until, expired, forced FROM bus_claimed WHERE seq = $1", r.seq, &r.operation, &r.claimed, &r.until, &r.expired, &r.forcedClaim)
		case "release":
			p.get("SELECT resources, claim_seq, forced FROM bus_released WHERE seq = $1", r.seq, &r.released, &r.claim, &r.forcedRelease)
		}
		p.project(&r, func(resource string) (owner string) {
			p.get("SELECT owner FROM held_resources WHERE resource = $1", resource, &owner)
			return owner
		}, func(string, string) {})
	}
	check(rows.Err())
	check(tx.Commit())
}

// baselineB reads the joined cursor, and carries the holders. On PostgreSQL, where
// a connection cannot write while it streams, the cursor has one of its own.
func baselineB(db *sql.DB, postgres bool) {
	tx, query := (*sql.Tx)(nil), db.QueryContext
	if postgres {
		tx = emptied(db, "TRUNCATE")
	} else {
		tx = emptied(db, "DELETE FROM")
		query = tx.QueryContext
	}
	rows := must(query(ctx, `SELECT h.seq, kind, at, sender, target, message_id, type, recipients, mentions, answers, publication_key, through,
operation_id, c.resources, until, expired, c.forced, r.resources, claim_seq, r.forced FROM bus_row h
LEFT JOIN bus_authored USING (seq) LEFT JOIN bus_addressed USING (seq) LEFT JOIN bus_message USING (seq) LEFT JOIN bus_delivered USING (seq)
LEFT JOIN bus_answering USING (seq) LEFT JOIN bus_keyed USING (seq) LEFT JOIN bus_read_mark USING (seq)
LEFT JOIN bus_claimed c USING (seq) LEFT JOIN bus_released r USING (seq) ORDER BY h.seq`))
	p, holders := preparedIn(tx), map[string]string{}
	for r := new(record); rows.Next(); {
		check(rows.Scan(&r.seq, &r.kind, &r.at, &r.sender, &r.target, &r.id, &r.messageType, &r.recipients, &r.mentions, &r.answers, &r.key, &r.through,
			&r.operation, &r.claimed, &r.until, &r.expired, &r.forcedClaim, &r.released, &r.claim, &r.forcedRelease))
		p.project(r, func(resource string) string { return holders[resource] }, func(resource, owner string) { holders[resource] = owner })
	}
	check(rows.Err())
	check(tx.Commit())
}

// floor times SQLite copying finished rows into empty tables in key order, then
// indexing and committing. If raw, the SELECT has no ORDER BY, so SQLite moves the
// stored b-tree cells across without reading a column.
func floor(db *sql.DB, finished string, raw bool) float64 {
	must(db.ExecContext(ctx, "ATTACH $1 AS finished", finished))
	var name, index string
	check(db.QueryRowContext(ctx, "SELECT name, sql FROM main.sqlite_schema WHERE type = 'index' AND tbl_name = 'message_identity'").Scan(&name, &index))
	must(db.ExecContext(ctx, "DROP INDEX main."+name))
	check(emptied(db, "DELETE FROM").Commit())
	must(db.ExecContext(ctx, "PRAGMA main.wal_checkpoint(TRUNCATE)"))
	return timed(func() {
		tx := must(db.BeginTx(ctx, nil))
		for _, t := range busTables {
			order := " ORDER BY " + t[1]
			if raw {
				order = ""
			}
			must(tx.ExecContext(ctx, "INSERT INTO main."+t[0]+" SELECT * FROM finished."+t[0]+order))
		}
		must(tx.ExecContext(ctx, index))
		check(tx.Commit())
	})
}

// keepFinished copies the projection tables, as they are defined, to another file.
func keepFinished(db *sql.DB, path string) {
	must(db.ExecContext(ctx, "ATTACH $1 AS finished", path))
	for _, table := range tableNames() {
		var definition string
		check(db.QueryRowContext(ctx, "SELECT sql FROM main.sqlite_schema WHERE name = $1", table).Scan(&definition))
		must(db.ExecContext(ctx, strings.Replace(definition, "TABLE ", "TABLE finished.", 1)+"; INSERT INTO finished."+table+" SELECT * FROM main."+table))
	}
}
