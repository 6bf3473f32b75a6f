package replay_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jmoiron/sqlx"

	"github.com/refold/refold/capability"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/replay/postgres"
	"github.com/refold/refold/typedtable"
)

func TestAWriteReadsDecidesAndCommitsAsOne(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(shop)
		db.Exec("CREATE TABLE outbox (n bigint)")
		appendAll(t, store, add("o", "cap", 1), add("o", "ink", 1))
		var kept *replay.Tx
		write := func(outcome error) error {
			return store.Write(ctx, func(tx *replay.Tx) error {
				kept = tx
				Must(tx.Append(open("o")))
				Must(tx.Append(add("o", "ink", 2)))
				Must(tx.Append(add("o", "bag", 5)))
				Refused(t, Err(tx.Append(added.New(orderOf.With(order{"o"})))), "table shop_item", "requires a row")
				got, found, err := openings.Get(tx, "o")
				Equal(t, []any{got, found, err}, []any{opening{"o", 3}, true, nil})
				Equal(t, All(lines.Select(tx, typedtable.Query{Where: []typedtable.Filter{typedtable.Eq("order_id", "o")}})),
					[]line{{lineKey{"o", "bag"}, 5, nil}, {lineKey{"o", "cap"}, 1, nil}, {lineKey{"o", "ink"}, 3, nil}})
				sql := tx.SQL()
				Must(tx.Append(add("p", "ink", 10)))
				Must(sql.ExecContext(ctx, "INSERT INTO outbox SELECT sum(count) FROM lines"))
				var n int64
				Check(t, sqlx.GetContext(ctx, sql, &n, sql.Rebind("SELECT n FROM outbox WHERE n > ?"), 0))
				Equal(t, []int64{n, tx.Head()}, []int64{19, 6})
				return outcome
			})
		}
		refusal := errors.New("no")
		Is(t, write(refusal), refusal)
		Equal(t, db.Rows("SELECT count(*), (SELECT count(*) FROM outbox) FROM shop_row"), []string{"2|0"})
		Check(t, write(nil))
		Equal(t, db.Rows("SELECT count(*), (SELECT n FROM outbox) FROM shop_row"), []string{"6|19"})
		Refused(t, Err(kept.Append(open("late"))), "has ended")
		Refused(t, kept.SQL().QueryRowxContext(ctx, "SELECT 1").Err(), "has ended")
		Clean(t, store)
	})
}

func TestATransactionThatSQLiteEndedRunsNothingMore(t *testing.T) {
	db := SQLite(t)
	store := db.Open(shop)
	Refused(t, store.Write(ctx, func(tx *replay.Tx) error {
		Must(tx.SQL().ExecContext(ctx, "ROLLBACK"))
		return Err(tx.Append(open("o")))
	}), "rolled it back")
	Equal(t, db.Rows("SELECT * FROM shop_row"), nil)
}

func TestRowsLeftOpenDoNotHangTheTransaction(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(shop)
		fill(t, store, 3)
		Check(t, store.Read(ctx, func(s *replay.Snapshot) error {
			Equal(t, Must(s.SQL().QueryxContext(ctx, "SELECT * FROM lines")).Next(), true)
			return nil
		}))
		Clean(t, store)
	})
}

func TestAHandlersFailureRefusesTheWholeTransaction(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(shopWith(orders, stock(projection.Stamp{}, 1, func(i item) error {
			if i.SKU == "boom" {
				panic("boom")
			}
			return nil
		})))
		for says, bad := range map[string]capability.Record{
			"record 2 (added), projection stock: the handler panicked at write_test.go":                         add("o", "boom", 1),
			"record 2 (cancelled), projection stock: the order has no lines":                                    cancel("o"),
			`record 2 (opened), projection orders, table openings, column order_id: duplicate key order_id="o"`: open("o"),
			"table lines, column sku: the key takes 2001 bytes":                                                 add("o", strings.Repeat("s", 2000), 1),
		} {
			Refused(t, store.Write(ctx, func(tx *replay.Tx) error {
				Must(tx.Append(open("o")))
				_, _ = tx.Append(bad) // even if the caller ignores it
				return nil
			}), says)
		}
		Equal(t, db.Rows("SELECT * FROM shop_row"), nil)
	})
}

func TestDeclaringInsideAHandlerIsRefused(t *testing.T) {
	store := SQLite(t).Open(shopWith(projection.New("late", projection.Stamp{}, func(p *projection.Plan) {
		p.On(opened, func(capability.Header) error {
			projection.Read(p, orderOf)
			return nil
		})
	})))
	Refused(t, Err(store.Append(ctx, open("o"))), "projection late", "not inside one")
}

func TestAWriteInsideAWriteSaysSo(t *testing.T) {
	store := SQLite(t).Open(shop, replay.Options{Timeout: -1})
	Refused(t, store.Write(ctx, func(*replay.Tx) error { return Err(store.Append(ctx, open("o"))) }), "inside Write, use its Tx")
}

func TestAFailedGetNeverReadsAsAbsent(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		broken := errors.New("broken")
		store := db.Hooked(shopWith(projection.New("careless", projection.Stamp{}, func(p *projection.Plan) {
			state := projection.Keep(p, openings)
			p.On(opened, func(capability.Header) error {
				defer func() { _ = recover() }()
				state.Get("o")
				return nil
			})
		})), replay.Options{}, func(sql string) error {
			if strings.Contains(sql, `FROM "openings" t`) {
				return broken
			}
			return nil
		})
		Is(t, Err(store.Append(ctx, open("o"))), broken)
	})
}

func TestHandlersCannotAlterWhatOthersSee(t *testing.T) {
	db := SQLite(t)
	vandal := projection.New("vandal", projection.Stamp{}, func(p *projection.Plan) {
		what := projection.Read(p, itemOf)
		state := projection.Keep(p, vandalised)
		p.On(added, func(capability.Header) error {
			tags := what.Row().Tags
			state.Put(line{Tags: tags})
			tags[0] = "after put"
			got, _ := state.Get(lineKey{})
			got.Tags[0] = "after get"
			return nil
		})
	})
	store := db.Open(shopWith(vandal, stock(projection.Stamp{}, 1, nil)))
	appendAll(t, store, added.New(orderOf.With(order{"o"}), itemOf.With(item{"pen", 1, []string{"red"}})))
	Equal(t, db.Rows("SELECT tags FROM lines UNION ALL SELECT tags FROM vandalised"), []string{`["red"]`, `["red"]`})
	Clean(t, store)
}

var vandalised = typedtable.New[lineKey, line]("vandalised")

func TestHistoryIsAppendOnly(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		fill(t, db.Open(shop), 2000) // enough for the bulk path
		other := "INSERT OR REPLACE INTO shop_order VALUES (1, 'x')"
		if db.Postgres {
			other = "TRUNCATE shop_order"
		}
		for _, sql := range []string{"DELETE FROM shop_row", "UPDATE shop_item SET count = 9", other} {
			Refused(t, db.TryExec(sql), "append-only")
		}
	})
}

func TestHistoryQueries(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(shop)
		fill(t, store, 3)
		ofOrder := orderOf.Where(typedtable.Eq("id", "o1"))
		for _, c := range []struct {
			q    capability.Query
			want []int64
		}{
			{capability.Query{After: 6}, []int64{7, 8, 9}},
			{capability.Query{After: 1, Through: 3}, []int64{2, 3}},
			{capability.Query{Seqs: []int64{9, 2, 40}}, []int64{2, 9}},
			{capability.Query{Kinds: []*capability.Kind{opened}, Descending: true, Limit: 2}, []int64{7, 4}},
			{capability.Query{Where: []capability.Match{ofOrder}}, []int64{4, 5, 6}},
			{capability.Query{Where: []capability.Match{ofOrder, itemOf.Where(typedtable.Gt("count", 1))}}, []int64{6}},
			{capability.Query{Where: []capability.Match{capability.ListedIn(openings, typedtable.Gt("order_id", "o0"))}}, []int64{4, 7}},
		} {
			Equal(t, seqsOf(store, c.q), c.want)
		}
		Check(t, store.Read(ctx, func(s *replay.Snapshot) error {
			r, _, err := s.Record(3)
			got, found := itemOf.Of(r)
			Equal(t, []any{r.Kind, got, found}, []any{"added", item{SKU: "ink", Count: 2}, true})
			return err
		}))
	})
}

func TestOddHistories(t *testing.T) {
	bothRebuilds(t, func(t *testing.T, db DB, options replay.RebuildOptions) {
		store := db.Open(shop)
		Equal(t, Must(store.Rebuild(ctx, options)).Records, 0)
		Clean(t, store)
		at := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
		var records []capability.Record
		for i := range 1003 {
			r := add("o", "pen", 1)
			if r.At = at; i < 3 {
				r.Seq = []int64{8, 109, 1e12}[i]
			}
			records = append(records, r)
		}
		appendAll(t, store, records...)
		Refused(t, Err(store.Append(ctx, records[1])), "above the head")
		report := Must(store.Rebuild(ctx, options))
		Equal(t, []int64{report.Records, report.Head, report.Tables[1].Rows}, []int64{1003, 1e12 + 1000, 1})
		Equal(t, db.Rows(counts), []string{"o|pen|1003"})
		Clean(t, store)
	})
}

func TestAnAppendWastesNoWork(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		var log Log
		store := db.Hooked(shop, replay.Options{}, log.Add)
		fill(t, store, 1)
		during := func(r capability.Record) string {
			log.Take()
			Must(store.Append(ctx, r))
			return strings.Join(log.Take(), "\n")
		}
		if sql := during(add("o0", "pen", 1)); strings.Contains(sql, "refold_catalog") || strings.Contains(sql, "sqlite_schema") || strings.Contains(sql, "pg_attribute") {
			t.Errorf("an append read the catalog:\n%s", sql)
		}
		if sql := during(add("o0", "pen", 0)); strings.Contains(sql, `INTO "lines"`) {
			t.Errorf("a Put that changed nothing wrote:\n%s", sql)
		}
		if !db.Postgres {
			db.Exec("DROP TABLE openings")
			Equal(t, strings.Contains(during(open("o1")), "refold_catalog"), true)
			Equal(t, db.Rows("SELECT order_id FROM openings"), []string{"o0", "o1"})
		}
	})
}

func TestLargeStateRowsAreWrittenBeforeTheyPileUp(t *testing.T) {
	var log Log
	store := SQLite(t).Hooked(shop, replay.Options{}, log.Add)
	Check(t, store.Write(ctx, func(tx *replay.Tx) error {
		for i := range 9 {
			Must(tx.Append(added.New(orderOf.With(order{fmt.Sprint(i)}), itemOf.With(item{Tags: []string{strings.Repeat("t", 1<<20)}}))))
		}
		Equal(t, strings.Contains(strings.Join(log.Take(), ""), `INTO "lines"`), true)
		return nil
	}))
}

func TestDurability(t *testing.T) {
	for want, relaxed := range map[int]bool{2: false, 1: true} {
		store := Must(replay.Open(ctx, SQLite(t).Target, shop, replay.Options{RelaxedSync: relaxed}))
		var got int
		Check(t, store.Write(ctx, func(tx *replay.Tx) error { return sqlx.GetContext(ctx, tx.SQL(), &got, "PRAGMA synchronous") }))
		Equal(t, got, want)
		Check(t, store.Close())
	}
}

func TestOpenRefusesABadSchemaOrTarget(t *testing.T) {
	db := SQLite(t)
	var many []capability.Use
	for i := range 64 {
		many = append(many, capability.New[order](fmt.Sprint("c", i)).Optional())
	}
	wide := func(uses []capability.Use) replay.Schema {
		return replay.Schema{Name: "wide", Kinds: []*capability.Kind{capability.NewKind("k", uses...)}}
	}
	for says, schema := range map[string]replay.Schema{
		"history has 65 tables":            wide(many),
		"which Schema.Kinds does not list": {Name: "shop", Projections: shop.Projections},
		"another projection has that name": shopWith(orders, orders),
		"two kinds are named opened":       {Name: "shop", Kinds: slices.Repeat(shop.Kinds[:1], 2)},
		"a table has one owner": shopWith(orders, projection.New("twin", projection.Stamp{}, func(p *projection.Plan) {
			projection.Emit(p, openings)
		})),
	} {
		Refused(t, Err(db.TryOpen(schema)), says)
	}
	Refused(t, Err(replay.Open(ctx, "postgres://u:secret@127.0.0.1/x", shop, replay.Options{})), "replay/postgres")
	Is(t, Err(db.TryOpen(shop, replay.Options{ReadOnly: true})), replay.ErrNotFound)
	Equal(t, Must(filepath.Glob(db.Target+"*")), nil)
	Clean(t, db.Open(wide(many[:63])))
}

func TestTooManyColumnsIsRefusedAtOpen(t *testing.T) {
	type wide struct {
		AA int `db:"aa"`
		AB int `db:"ab"`
		AC int `db:"ac"`
		AD int `db:"ad"`
		AE int `db:"ae"`
		AF int `db:"af"`
		AG int `db:"ag"`
		AH int `db:"ah"`
		AI int `db:"ai"`
		BA int `db:"ba"`
		BB int `db:"bb"`
		BC int `db:"bc"`
		BD int `db:"bd"`
		BE int `db:"be"`
		BF int `db:"bf"`
		BG int `db:"bg"`
		BH int `db:"bh"`
		BI int `db:"bi"`
		CA int `db:"ca"`
		CB int `db:"cb"`
		CC int `db:"cc"`
		CD int `db:"cd"`
		CE int `db:"ce"`
		CF int `db:"cf"`
		CG int `db:"cg"`
		CH int `db:"ch"`
		CI int `db:"ci"`
		DA int `db:"da"`
		DB int `db:"db"`
		DC int `db:"dc"`
		DD int `db:"dd"`
		DE int `db:"de"`
		DF int `db:"df"`
		DG int `db:"dg"`
		DH int `db:"dh"`
		DI int `db:"di"`
	}
	var uses []capability.Use
	for i := range 60 {
		uses = append(uses, capability.New[wide](fmt.Sprint("c", i)))
	}
	Each(t, func(t *testing.T, db DB) {
		Refused(t, Err(db.TryOpen(replay.Schema{Name: "wide", Kinds: []*capability.Kind{capability.NewKind("k", uses...)}})), "columns, and one SELECT can return")
	})
}

func TestADuplicateKeyCanBeToldApart(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(shop)
		Must(store.Append(ctx, open("a")))
		_, err := store.Append(ctx, open("a"))
		Is(t, err, replay.ErrDuplicateKey)
		Equal(t, As[*capability.RecordError](t, err).Table, "openings")
		Equal(t, errors.Is(Err(store.Append(ctx, cancel("a"))), replay.ErrDuplicateKey), false)
	})
}

func TestAPutWritesOnlyTheColumnsThatChanged(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(shop)
		fill(t, store, 9)
		db.Exec("CREATE TABLE written (sku text)")
		if db.Postgres {
			db.Exec(`CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN INSERT INTO written VALUES (new.sku); RETURN NULL; END$$;
				CREATE TRIGGER note AFTER UPDATE OF tags ON lines FOR EACH ROW EXECUTE FUNCTION note()`)
		} else {
			db.Exec("CREATE TRIGGER note AFTER UPDATE OF tags ON lines BEGIN INSERT INTO written VALUES (new.sku); END")
		}
		var many []capability.Record
		for i := range 9 {
			many = append(many, add(fmt.Sprint("o", i), "pen", 1))
		}
		appendAll(t, store, many[0])
		appendAll(t, store, append(many, added.New(orderOf.With(order{"o1"}), itemOf.With(item{SKU: "ink", Tags: []string{`"\`}})))...)
		Equal(t, db.Rows("SELECT sku FROM written"), []string{"ink"})
		Clean(t, store)
	})
}

func TestALibraryThatWantsASQLTxJoinsAWrite(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(shop)
		db.Exec("CREATE TABLE jobs (n bigint, note text)")
		var kept *sql.Tx
		write := func(end func(*sql.Tx) error) error {
			return store.Write(ctx, func(tx *replay.Tx) error {
				kept = tx.SQLTx()
				insert := Must(kept.PrepareContext(ctx, "INSERT INTO jobs SELECT sum(count), $1 FROM lines"))
				defer insert.Close()
				Must(tx.Append(add("o", "ink", 2)))
				Equal(t, Must(Must(insert.ExecContext(ctx, sql.NullString{})).RowsAffected()), 1)
				Must(kept.ExecContext(ctx, "SAVEPOINT doubt"))
				Must(tx.Append(add("o", "ink", 3)))
				var n int64
				var note *string
				Check(t, kept.QueryRowContext(ctx, "SELECT n + count, note FROM jobs, lines").Scan(&n, &note))
				Equal(t, []any{n, note}, []any{int64(7), (*string)(nil)})
				Must(kept.ExecContext(ctx, "ROLLBACK TO doubt"))
				Is(t, kept.QueryRowContext(ctx, "SELECT 1 FROM jobs WHERE n = 0").Scan(&n), sql.ErrNoRows)
				_ = end(kept)
				return nil
			})
		}
		Refused(t, write((*sql.Tx).Commit), "the Write's to end")
		Refused(t, write((*sql.Tx).Rollback), "the Write's to end")
		Check(t, write(func(tx *sql.Tx) error { return Err(tx.QueryContext(ctx, "SELECT * FROM jobs")) })) // These rows are left open.
		Is(t, Err(kept.ExecContext(ctx, "DELETE FROM jobs")), sql.ErrTxDone)
		Equal(t, db.Rows("SELECT n, count FROM jobs, lines"), []string{"2|2"})
		Clean(t, store)
	})
}

func TestALibraryThatWantsAPgxTxJoinsAWrite(t *testing.T) {
	Refused(t, SQLite(t).Open(shop).Write(ctx, func(tx *replay.Tx) error { return Err(postgres.Tx(tx)) }), "not on PostgreSQL")
	db := Postgres(t)
	store := db.Open(shop)
	db.Exec("CREATE TABLE jobs (n bigint)")
	var kept pgx.Tx
	write := func(end func(pgx.Tx, context.Context) error) error {
		return store.Write(ctx, func(tx *replay.Tx) error {
			kept = Must(postgres.Tx(tx))
			Must(tx.Append(add("o", "ink", 2)))
			var batch pgx.Batch
			batch.Queue("INSERT INTO jobs SELECT count FROM lines")
			Check(t, kept.SendBatch(ctx, &batch).Close())
			Is(t, pgx.BeginFunc(ctx, kept, func(inner pgx.Tx) error {
				Must(tx.Append(add("o", "ink", 3)))
				Must(inner.CopyFrom(ctx, pgx.Identifier{"jobs"}, []string{"n"}, pgx.CopyFromRows([][]any{{9}})))
				Equal(t, Must(pgx.CollectRows(Must(inner.Query(ctx, "SELECT n + count FROM jobs, lines ORDER BY 1")), pgx.RowTo[int64])), []int64{7, 14})
				Must(tx.Append(add("o", "ink", 4)))
				return io.EOF
			}), io.EOF)
			Equal(t, tx.Head(), 1)
			Is(t, pgx.BeginFunc(ctx, kept, func(pgx.Tx) error {
				Must(tx.Append(open("twice")))
				Must(tx.Append(open("twice")))
				return io.EOF
			}), io.EOF)
			Equal(t, Must(tx.Append(add("o", "ink", 1))), 2)
			_ = end(kept, ctx)
			return nil
		})
	}
	Refused(t, write(pgx.Tx.Commit), "the Write's to end")
	Refused(t, write(func(tx pgx.Tx, ctx context.Context) error { return Err(tx.Query(ctx, "SELECT 1")) }), "still open")
	Check(t, write(func(pgx.Tx, context.Context) error { return nil }))
	Equal(t, kept.Conn() == nil, true)
	Refused(t, kept.QueryRow(ctx, "SELECT 1").Scan(new(int)), "has ended")
	Equal(t, db.Rows("SELECT n, count FROM jobs, lines"), []string{"2|3"})
	Clean(t, store)
}

func TestACommitOfTheCallersLeavesNoRecordToBeFoldedAgain(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(shop)
		Is(t, store.Write(ctx, func(tx *replay.Tx) error {
			Must(tx.Append(add("o", "ink", 1)))
			Must(tx.SQL().ExecContext(ctx, "commit"))
			return io.EOF
		}), io.EOF)
		Must(store.Append(ctx, add("o", "ink", 1)))
		Equal(t, db.Rows(counts), []string{"o|ink|2"})
	})
}
