package postgres

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// server is what a store learns of its server when it opens.
type server struct {
	version int
	// home is the schema that holds the store, or will. It is 0 if there is no such schema.
	home int64
	// searchPath, unless empty, puts home first, so that new tables go there too.
	searchPath string
}

// The store is in the first schema of the search path that has one.
const describeServer = `SELECT current_setting('server_version_num')::int, coalesce(home.oid::bigint, 0),
	CASE WHEN home.nspname <> current_schema() THEN quote_ident(home.nspname) || ', ' || current_setting('search_path') ELSE '' END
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
	db.server = server{version: int(row[0].Int), home: row[1].Int, searchPath: row[2].Text}
	return nil
}

// setting is one of the server's parameters, set until the transaction ends.
type setting struct{ name, value string }

// transactionSettings hold for the caller's own statements too.
func (t *tx) transactionSettings(lockTimeout time.Duration) []setting {
	// To the server, a timeout of zero would mean none.
	milliseconds := min(max(1, lockTimeout.Milliseconds()), math.MaxInt32)
	settings := []setting{{"lock_timeout", fmt.Sprint(milliseconds)}, {"jit", "off"}, {"extra_float_digits", "3"}}
	if t.mode == backend.Write && t.db.config.Relaxed {
		settings = append(settings, setting{"synchronous_commit", "off"})
	}
	// An export waits for its reader, and a rebuild for its handlers. Only an ordinary
	// write is left to the server's limits, since they free the write lock if its holder hangs.
	if t.mode != backend.Write {
		settings = append(settings, setting{"idle_in_transaction_session_timeout", "0"})
	}
	if t.mode != backend.Write && t.db.server.version >= 17_00_00 {
		settings = append(settings, setting{"transaction_timeout", "0"})
	}
	return settings
}

// engineSettings hold only for the engine's statements.
func (t *tx) engineSettings() []setting {
	// A wait for a lock has its own timeout, and other statements take as long as history needs.
	settings := []setting{{"statement_timeout", "0"}}
	if t.mode == backend.Write {
		// A plan that is made while a table is small would go on scanning it as it grows.
		settings = append(settings, setting{"enable_seqscan", "off"})
	}
	if t.db.server.searchPath != "" {
		settings = append(settings, setting{"search_path", t.db.server.searchPath})
	}
	return settings
}

// apply renders the one statement that makes some settings.
func apply(settings []setting) statement {
	var args backend.Args
	calls := make([]string, len(settings))
	for i, s := range settings {
		calls[i] = fmt.Sprintf("set_config('%s', %s, true)", s.name, args.Add(data.Text(s.value)))
	}
	return statement{sql: "SELECT " + strings.Join(calls, ", "), args: args}
}

// reset renders the one statement that gives some settings their usual values.
func reset(settings []setting) statement {
	calls := make([]string, len(settings))
	for i, s := range settings {
		calls[i] = fmt.Sprintf("set_config('%s', NULL, true)", s.name)
	}
	return statement{sql: "SELECT " + strings.Join(calls, ", ")}
}

var errNoSchema = errors.New("no schema in search_path exists; create one, or correct search_path")
