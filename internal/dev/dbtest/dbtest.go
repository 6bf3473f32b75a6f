// Package dbtest gives tests real databases. A test that runs through [Each] must pass
// on both SQLite and PostgreSQL.
package dbtest

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log/slog"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/internal/target"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/replay/postgres"
)

// DB is a database that a test has to itself.
type DB struct {
	Target   string
	Postgres bool
	t        *testing.T
}

// SQLite returns a path at which there is no file yet.
func SQLite(t *testing.T) DB { return DB{Target: filepath.Join(t.TempDir(), "test.db"), t: t} }

// Postgres returns an empty schema, or skips the test if there is no server.
func Postgres(t *testing.T) DB {
	t.Helper()
	server := os.Getenv("REFOLD_POSTGRES_URL")
	if server == "" {
		t.Skip("PostgreSQL tests are skipped: REFOLD_POSTGRES_URL is not set; run scripts/with-postgres go test ./...")
	}
	schema := "test_" + strings.ToLower(rand.Text()[:10])
	admin := DB{server, true, t}
	admin.Exec("CREATE SCHEMA " + schema)
	t.Cleanup(func() { admin.Exec("DROP SCHEMA " + schema + " CASCADE") })
	target := Must(url.Parse(server))
	query := target.Query()
	query.Set("search_path", schema)
	query.Set("application_name", schema)
	target.RawQuery = query.Encode()
	return DB{target.String(), true, t}
}

// Each runs a test on both databases.
func Each(t *testing.T, test func(t *testing.T, db DB)) {
	t.Helper()
	t.Run("sqlite", func(t *testing.T) { test(t, SQLite(t)) })
	t.Run("postgres", func(t *testing.T) { test(t, Postgres(t)) })
}

// Another returns a second database of the same kind.
func (db DB) Another() DB {
	if db.Postgres {
		return Postgres(db.t)
	}
	return SQLite(db.t)
}

// TryOpen opens a store, to be closed when the test ends.
func (db DB) TryOpen(schema replay.Schema, options ...replay.Options) (*replay.Store, error) {
	o := append(options, replay.Options{})[0]
	o.Backend, o.RelaxedSync = postgres.Backend(), true
	store, err := replay.Open(db.t.Context(), db.Target, schema, o)
	if err == nil {
		db.t.Cleanup(func() { _ = store.Close() })
	}
	return store, err
}

// Open is TryOpen that must succeed.
func (db DB) Open(schema replay.Schema, options ...replay.Options) *replay.Store {
	db.t.Helper()
	store, err := db.TryOpen(schema, options...)
	Check(db.t, err)
	return store
}

// Hooked opens a store that shows each statement to before, which may fail it.
func (db DB) Hooked(schema replay.Schema, options replay.Options, before func(sql string) error) *replay.Store {
	db.t.Helper()
	link.Put[backend.Hook](&options, before)
	return db.Open(schema, options)
}

// Backend opens the database as the engine does, to be closed when the test ends.
func (db DB) Backend(timeout time.Duration) backend.DB {
	return db.BackendOn(postgres.Backend(), timeout)
}

// BackendOn is Backend with a given back end for PostgreSQL.
func (db DB) BackendOn(server replay.Backend, timeout time.Duration) backend.DB {
	db.t.Helper()
	if _, hasPool := server.(backend.Pooled); hasPool {
		db.Target = ""
	}
	config := backend.Config{Target: db.Target, Create: true, Relaxed: true, Timeout: timeout, Logger: slog.New(slog.DiscardHandler)}
	opened := Must(Must(target.Driver(db.Target, server))(db.t.Context(), config))
	db.t.Cleanup(func() { _ = opened.Close() })
	Check(db.t, opened.Prepare(db.t.Context()))
	return opened
}

// Connect returns a plain connection, as another program would have.
func (db DB) Connect() *sqlx.DB {
	if db.Postgres {
		return sqlx.MustOpen("pgx", db.Target)
	}
	return sqlx.MustOpen("sqlite3", (&url.URL{Scheme: "file", Path: db.Target, RawQuery: "_busy_timeout=20000&_sync=OFF"}).String())
}

// TryExec runs plain SQL.
func (db DB) TryExec(sql string, args ...any) error {
	conn := db.Connect()
	defer conn.Close()
	_, err := conn.ExecContext(context.Background(), sql, args...)
	return err
}

// Exec is TryExec that must succeed.
func (db DB) Exec(sql string, args ...any) {
	db.t.Helper()
	Check(db.t, db.TryExec(sql, args...))
}

// Rows returns each row of a query, with its values between bars.
func (db DB) Rows(sql string, args ...any) []string {
	db.t.Helper()
	conn := db.Connect()
	defer conn.Close()
	return db.rows(conn, sql, args...)
}

func (db DB) rows(conn *sqlx.DB, sql string, args ...any) (lines []string) {
	db.t.Helper()
	rows, err := conn.QueryxContext(context.Background(), sql, args...)
	Check(db.t, err)
	defer rows.Close()
	for rows.Next() {
		var cells []string
		for _, value := range Must(rows.SliceScan()) {
			cells = append(cells, fmt.Sprint(value))
		}
		lines = append(lines, strings.Join(cells, "|"))
	}
	Check(db.t, rows.Err())
	return lines
}

// Dump returns the rows of a store's projection tables, sorted.
func (db DB) Dump(store *replay.Store) map[string][]string {
	db.t.Helper()
	conn := db.Connect()
	defer conn.Close()
	tables := map[string][]string{}
	for _, p := range Must(store.Status(context.Background())).Projections {
		for _, table := range p.Tables {
			tables[table] = db.rows(conn, "SELECT * FROM "+table)
			slices.Sort(tables[table])
		}
	}
	return tables
}

// Tables returns the names of the tables that start with prefix.
func (db DB) Tables(prefix string) []string {
	db.t.Helper()
	if db.Postgres {
		const sql = "SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema() AND starts_with(tablename, $1) ORDER BY 1"
		return db.Rows(sql, prefix)
	}
	return db.Rows("SELECT name FROM sqlite_schema WHERE type = 'table' AND name GLOB $1 ORDER BY 1", prefix+"*")
}

// Clean fails the test unless a comparison finds the store equal to its history.
func Clean(t *testing.T, store *replay.Store) {
	t.Helper()
	result, err := store.Compare(context.Background(), replay.CompareOptions{})
	if err != nil || !result.Equal {
		t.Fatalf("the store does not match its history: %v %+v", err, result)
	}
}

// Build compiles commands of this module into dir.
func Build(dir string, packages ...string) error {
	args := []string{"build", "-ldflags=-s", "-o", dir + string(filepath.Separator)}
	for _, p := range packages {
		args = append(args, "github.com/refold/refold/"+p)
	}
	if out, err := exec.CommandContext(context.Background(), "go", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

// NewPostgresDatabase returns a database of its own, for a test of what is not kept by schema.
func NewPostgresDatabase(t *testing.T) DB {
	t.Helper()
	admin := Postgres(t)
	name := admin.Rows("SELECT current_schema()::text")[0]
	admin.Exec("CREATE DATABASE " + name)
	t.Cleanup(func() { admin.Exec("DROP DATABASE " + name + " WITH (FORCE)") })
	target := Must(url.Parse(os.Getenv("REFOLD_POSTGRES_URL")))
	target.Path = "/" + name
	return DB{target.String(), true, t}
}

// With returns the database under a URL with one more option.
func (db DB) With(option, value string) DB {
	target := Must(url.Parse(db.Target))
	query := target.Query()
	query.Set(option, value)
	target.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20")
	db.Target = target.String()
	return db
}

// Stored returns a database with what a file of testdata/stores holds: a SQLite file, or a dump of PostgreSQL.
// A release wrote each of those, and every later one must open it. Never make one again.
func Stored(t *testing.T, path string) DB {
	t.Helper()
	content := Must(io.ReadAll(Must(gzip.NewReader(bytes.NewReader(Must(os.ReadFile(path)))))))
	if strings.HasSuffix(path, ".sql.gz") {
		db := NewPostgresDatabase(t)
		db.Exec(string(content))
		return db
	}
	db := SQLite(t)
	Check(t, os.WriteFile(db.Target, content, 0o600))
	return db
}

// Stamps returns a store's format and its projections' stamps. While those stay the same, no build is locked out.
func (db DB) Stamps() []string {
	db.t.Helper()
	stamps := regexp.MustCompile(`"version":\d+,"stamp":"\w+"`).FindAllString(db.Rows("SELECT document FROM refold_catalog")[0], -1)
	Equal(db.t, len(stamps) > 0, true)
	return append(stamps, db.Rows("SELECT version FROM refold_format")...)
}

// RunScript runs some SQL as its owner would, with sqlite3 or psql, and returns what that printed. If it
// is careless, it leaves out the option that stops at the first error.
func (db DB) RunScript(sql string, careless bool) (string, error) {
	db.t.Helper()
	args, stop := []string{"sqlite3", db.Target}, "-bail"
	var env []string
	if db.Postgres {
		target := Must(url.Parse(db.Target))
		query := target.Query()
		env = []string{"PGOPTIONS=-c search_path=" + cmp.Or(query.Get("search_path"), "public")}
		query.Del("search_path")
		target.RawQuery = query.Encode()
		args, stop = []string{"psql", "-XqAt", target.String()}, "--set=ON_ERROR_STOP=1"
	}
	Needs(db.t, args[0])
	if !careless {
		args = slices.Insert(args, 1, stop)
	}
	command := exec.CommandContext(db.t.Context(), args[0], args[1:]...)
	command.Env = append(os.Environ(), env...)
	command.Stdin = strings.NewReader(sql)
	out, err := command.CombinedOutput()
	return string(out), err
}

// Alone returns a database of the same kind in which no other test has tables.
func (db DB) Alone() DB {
	if db.Postgres {
		return NewPostgresDatabase(db.t)
	}
	return db
}

// Awkward returns a PostgreSQL database under every setting that is known to change a value or a name.
func (db DB) Awkward() DB {
	for option, value := range map[string]string{
		"client_encoding": "LATIN1", "DateStyle": "German", "IntervalStyle": "sql_standard", "TimeZone": "Asia/Kathmandu",
		"extra_float_digits": "-10", "bytea_output": "escape", "standard_conforming_strings": "off", "quote_all_identifiers": "on",
		"default_transaction_isolation": "serializable", "array_nulls": "off", "transform_null_equals": "on", "timezone_abbreviations": "India",
	} {
		db = db.With(option, value)
	}
	return db
}

// Needs skips a test on a machine that lacks one of some programs.
func Needs(t *testing.T, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip(program + " is not installed")
		}
	}
}
