package postgres

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// server is what a store learns of its server when it opens.
type server struct {
	version int
	// home is the schema that holds the store, or will. It is 0 if there is no such schema.
	home int64
	// searchPath puts home first, so that new tables go there too.
	searchPath string
	// instance tells the server by when it started, and then names the database and the schemas in the path.
	instance string
}

// The store is in the first schema of the search path that has one.
const describeServer = `SELECT current_setting('server_version_num')::int, coalesce(home.oid::bigint, 0),
	CASE WHEN home.nspname <> current_schema() THEN quote_ident(home.nspname) || ', ' ELSE '' END || current_setting('search_path'),
	current_setting('server_encoding'),
	concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()), current_database(), current_schemas(false))
FROM (SELECT) one LEFT JOIN pg_namespace home ON home.oid = coalesce(
	(SELECT relnamespace FROM pg_class WHERE oid = to_regclass('refold_format')),
	(SELECT oid FROM pg_namespace WHERE nspname = current_schema()))`

func (db *database) describeServer(ctx context.Context) error {
	conn, err := db.connect(ctx)
	if err != nil {
		return err
	}
	t := &tx{db: db, ctx: ctx, conn: conn}
	defer t.release()
	var row []data.Value
	err = t.withConn(func(conn *pgx.Conn) error {
		// It runs once, so it is not worth a round trip to prepare it.
		rows, _ := conn.Query(ctx, describeServer, pgx.QueryExecModeExec)
		found, err := readResult(conn.TypeMap(), rows)
		row = found.values
		return err
	})
	if err != nil {
		return err
	}
	db.server = server{version: int(row[0].Int), home: row[1].Int, searchPath: row[2].Text, instance: row[4].Text}
	db.renderSettings()
	// The server converts what is only read. But another encoding cannot hold all text, and orders it otherwise.
	if encoding := row[3].Text; encoding != "UTF8" && encoding != "SQL_ASCII" && !db.config.ReadOnly {
		const advice = "and refold writes only to one in UTF8; use such a database, and give this one as --log if it holds the log"
		return backend.Incompatible("the database's encoding is %s, %s", encoding, advice)
	}
	return nil
}

// setting is one of the server's parameters, set until the transaction ends.
type setting struct {
	name string
	// value is an expression. A setting with none keeps the caller's value for now.
	value string
	// costly says that making it may read a file, so that it is made only if it differs.
	costly bool
}

// render renders a call that gives the setting a value.
func (s setting) render(value string) string {
	call := "set_config('" + s.name + "', " + value + ", true)"
	if !s.costly {
		return call
	}
	return "CASE WHEN current_setting('" + s.name + "') <> " + value + " THEN " + call + " END"
}

// regime is what decides a transaction's settings.
type regime struct {
	mode             backend.Mode
	refusesFiltering bool // row security is off
}

// transactionSettings are about the transaction as a whole, and so hold while the caller has the connection too.
func (db *database) transactionSettings(r regime) (settings []setting) {
	if r.mode.IsShortWrite() && db.config.Relaxed {
		settings = append(settings, setting{name: "synchronous_commit", value: "'off'"})
	}
	// An export waits for its reader, and a rebuild for its handlers. Only an ordinary
	// write is left to the server's limits, since they free the write lock if its holder hangs.
	if !r.mode.IsShortWrite() {
		settings = append(settings, setting{name: "idle_in_transaction_session_timeout", value: "'0'"})
	}
	if !r.mode.IsShortWrite() && db.server.version >= 17_00_00 {
		settings = append(settings, setting{name: "transaction_timeout", value: "'0'"})
	}
	return settings
}

// commonSettings hold for all of the engine's statements.
var commonSettings = []setting{
	// A wait for a lock has its own timeout, and other statements take as long as history needs.
	{name: "lock_timeout", value: "$1"}, {name: "statement_timeout", value: "'0'"}, {name: "jit", value: "'off'"},
	// Another connection of a pool may have another path.
	{name: "search_path", value: "$2"},
	// These decide how a value or a name is written as text, and read from it.
	{name: "extra_float_digits", value: "'3'"}, {name: "bytea_output", value: "'hex'"}, {name: "array_nulls", value: "'on'"},
	{name: "standard_conforming_strings", value: "'on'"}, {name: "quote_all_identifiers", value: "'off'"},
}

// logSettings are the others on which the value of an expression can depend. lc_monetary is not among them,
// since it says what a stored amount of money means.
var logSettings = []setting{
	{"TimeZone", "'UTC'", true}, {"timezone_abbreviations", "'Default'", true}, {"DateStyle", "'ISO, MDY'", true},
	{"IntervalStyle", "'postgres'", true}, {"lc_numeric", "'C'", true}, {"lc_time", "'C'", true}, {"xmlbinary", "'base64'", true},
	{"default_text_search_config", "'pg_catalog.english'", true}, {"transform_null_equals", "'off'", true},
}

// engineSettings hold only for the engine's statements.
func (db *database) engineSettings(r regime) []setting {
	settings := slices.Clone(commonSettings)
	// Only a snapshot runs a log's SQL. A write leaves those settings alone, for the sake of the owner's triggers.
	if r.mode == backend.Snapshot && !db.config.OwnTablesOnly {
		settings = append(settings, logSettings...)
	} else {
		settings = append(settings, setting{name: "DateStyle", value: "'ISO'"})
	}
	if r.mode.IsShortWrite() {
		// A plan that is made while a table is small would go on scanning it as it grows.
		settings = append(settings, setting{name: "enable_seqscan", value: "'off'"})
	}
	if r.refusesFiltering {
		return append(settings, setting{name: "row_security", value: "'off'"})
	}
	return append(settings, setting{name: "row_security"})
}

// settingsSQL is the statements that make and undo the settings of one regime.
type settingsSQL struct {
	// begin makes the transaction's settings and the engine's, and resume only the engine's. Each first
	// notes the caller's, which restore makes again.
	begin, resume, restore string
}

// callersValues is a setting of refold's own, which holds the values that the engine's settings displaced.
// Keeping them on the server spares a round trip.
const callersValues = "refold.callers"

// renderSettings renders the statements of every regime, once for all of a store's transactions.
func (db *database) renderSettings() {
	db.settingsSQL = map[regime]settingsSQL{}
	for mode := range backend.Modes {
		for _, r := range []regime{{mode, false}, {mode, true}} {
			var current, restoring []string
			settings := db.engineSettings(r)
			for i, s := range settings {
				current = append(current, "current_setting('"+s.name+"')")
				restoring = append(restoring, s.render(fmt.Sprintf("(current_setting('%s')::text[])[%d]", callersValues, i+1)))
			}
			resume := "SELECT set_config('" + callersValues + "', ARRAY[" + strings.Join(current, ", ") + "]::text, true)" + renderAll(settings)
			begin := resume + renderAll(db.transactionSettings(r))
			db.settingsSQL[r] = settingsSQL{begin: begin, resume: resume, restore: "SELECT " + strings.Join(restoring, ", ")}
		}
	}
}

// renderAll renders the calls that make some settings, each after a comma.
func renderAll(settings []setting) string {
	var calls strings.Builder
	for _, s := range settings {
		if s.value != "" {
			calls.WriteString(", " + s.render(s.value))
		}
	}
	return calls.String()
}

func (t *tx) settings() settingsSQL { return t.db.settingsSQL[t.regime] }

// applySettings gives its arguments to a statement that makes the engine's settings.
func (t *tx) applySettings(sql string) statement {
	// To the server, a timeout of zero would mean none.
	milliseconds := min(max(1, t.lockTimeout.Milliseconds()), math.MaxInt32)
	return statement{sql: sql, args: []data.Value{data.Int(milliseconds), data.Text(t.db.server.searchPath)}}
}

var errNoSchema = errors.New("no schema in search_path exists; create one, or correct search_path")
