package replay_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/internal/backend"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/typedtable"
)

func TestAComparisonFailsAStoreThatCannotTakeAWrite(t *testing.T) {
	for says, later := range map[string]capability.Record{"the order has no lines": cancel("none"), "duplicate key": open("o0")} {
		Each(t, func(t *testing.T, db DB) {
			store := db.Open(shop, replay.Options{BufferRows: 1})
			fill(t, store, 2)
			bare := db.Open(shopWith())
			appendAll(t, bare, cancel("o0"), add("o0", "pen", 5), open("fine"))
			Clean(t, store)
			appendAll(t, bare, later)
			Refused(t, Err(store.Compare(ctx, replay.CompareOptions{})), "record 10", says)
		})
	}
}

func TestAComparisonFailsAPositionThatCannotBeRight(t *testing.T) {
	for _, damage := range []string{"UPDATE refold_positions SET seq = 99", "DELETE FROM refold_positions"} {
		Each(t, func(t *testing.T, db DB) {
			store := db.Open(shop)
			fill(t, store, 1)
			db.Exec(damage + " WHERE projection = 'stock'")
			Equal(t, findings(store), []string{"lines bad_position"})
			Must(store.Rebuild(ctx, replay.RebuildOptions{IfStale: true}))
			Clean(t, store)
		})
	}
}

func TestDamagedPositionsDoNotStopACopy(t *testing.T) {
	db := SQLite(t)
	store := db.Open(shop)
	fill(t, store, 2)
	Check(t, store.Close())
	scribble(t, db, "name = 'refold_positions'", func(page []byte) { copy(page, strings.Repeat("\xff", 64)) })
	store = db.Open(shop, readOnly)
	Is(t, Err(store.Compare(ctx, replay.CompareOptions{})), replay.ErrCorrupt)
	Equal(t, Must(store.Copy(ctx, SQLite(t).Target, replay.CopyOptions{})).Records, 6)
}

func TestLostGuardsAreReportedAndRestored(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(shop)
		fill(t, store, 1)
		if db.Postgres {
			db.Exec("ALTER TABLE shop_item DISABLE TRIGGER refold_append_only")
		} else {
			db.Exec("DROP TRIGGER " + backend.ObjectName("shop_item", "no", "delete"))
		}
		appendAll(t, store, open("later"))
		want := []replay.Problem{{replay.UnguardedHistory, "shop_item has lost the triggers that keep it append-only"}}
		result := Must(store.Compare(ctx, replay.CompareOptions{}))
		Equal(t, []any{result.Equal, result.Problems, Must(store.Status(ctx)).Problems}, []any{false, want, want})
		Must(store.Rebuild(ctx, replay.RebuildOptions{IfStale: true}))
		Clean(t, store)
		Refused(t, db.TryExec("DELETE FROM shop_item"), "append-only")
	})
}

func TestAnOnlineRebuildRefusesDamagedPages(t *testing.T) {
	db := SQLite(t)
	store := db.Open(shop)
	fill(t, store, 300)
	Check(t, store.Close())
	scribble(t, db, "name = 'lines'", func(page []byte) { copy(page, strings.Repeat("\xff", 64)) })
	Is(t, Err(db.Open(shop).Rebuild(ctx, replay.RebuildOptions{Online: true})), replay.ErrCorrupt)
	Equal(t, len(db.Tables("refold_")), 3)
}

func TestADryRunWorksAfterAnInterruptedOnlineRebuild(t *testing.T) {
	db := SQLite(t)
	interrupted := db.Hooked(shop, replay.Options{}, func(sql string) error {
		if strings.HasPrefix(sql, `DROP TABLE IF EXISTS "refold_`) {
			return context.Canceled
		}
		return nil
	})
	fill(t, interrupted, 300)
	Refused(t, errors.New(Must(interrupted.Rebuild(ctx, replay.RebuildOptions{Online: true})).Warnings[0]), "scratch tables are left")
	left := db.Tables("refold_")
	Equal(t, Must(db.Open(shop).Rebuild(ctx, replay.RebuildOptions{DryRun: true})).Records, 900)
	Equal(t, db.Tables("refold_"), left)
}

func TestAReadOnlyStoreRefusesStaleRowsIfAsked(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		options := replay.Options{ReadOnly: true, OnStale: replay.RefuseStale}
		fill(t, db.Open(shop), 1)
		Equal(t, As[*replay.StaleError](t, Err(db.TryOpen(build(2, "b", 1), options))).Name, "stock")
		reader := db.Open(shop, options)
		db.Exec("UPDATE refold_positions SET seq = 99 WHERE projection = 'stock'")
		Refused(t, reader.Read(ctx, func(s *replay.Snapshot) error { return ending(lines.Select(s, typedtable.Query{})) }), "stock is stale")
	})
}

func TestKindsThatThisBuildLacksAreCounted(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		old := db.Open(shop)
		newer := shopWith()
		paid := capability.NewKind("paid")
		newer.Kinds = append(newer.Kinds, paid, capability.NewKind("unused"))
		appendAll(t, db.Open(newer), paid.New(), paid.New())
		want := []replay.KindCount{{"paid", 2}}
		Equal(t, Must(old.Status(ctx)).UnknownKinds, want)
		Equal(t, Must(old.Compare(ctx, replay.CompareOptions{})).UnknownKinds, want)
		for _, online := range []bool{false, true} {
			Equal(t, Must(old.Rebuild(ctx, replay.RebuildOptions{Online: online})).UnknownKinds, want)
		}
	})
}

func TestRollingBackToASavepointUndoesAppends(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(shop)
		for _, appendsAgain := range []bool{false, true} {
			Check(t, store.Write(ctx, func(tx *replay.Tx) error {
				head := Must(tx.Append(add("o", "pen", 1)))
				Must(tx.SQL().ExecContext(ctx, "SAVEPOINT mine"))
				Must(tx.Append(add("o", "pen", 100)))
				Must(tx.SQL().ExecContext(ctx, "rollback to mine"))
				Equal(t, tx.Head(), head)
				if appendsAgain {
					Equal(t, Must(tx.Append(add("o", "pen", 10))), head+1)
				}
				return nil
			}))
			Equal(t, states(store), []string{"orders current", "stock current"})
		}
		Equal(t, db.Rows(counts), []string{"o|pen|12"})
		Clean(t, store)
		Refused(t, store.Write(ctx, func(tx *replay.Tx) error {
			Must(tx.SQL().ExecContext(ctx, "COMMIT"))
			return Err(tx.Append(open("unlocked")))
		}), "the transaction has ended")
		Equal(t, Must(store.Status(ctx)).Head, 3)
	})
}

func TestAWriteMayEndWithARollbackToASavepoint(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(shop)
		Check(t, store.Write(ctx, func(tx *replay.Tx) error {
			Must(tx.Append(add("o", "pen", 1)))
			Must(tx.SQL().ExecContext(ctx, "SAVEPOINT mine"))
			Must(tx.Append(add("o", "pen", 100)))
			rows := Must(tx.SQL().QueryContext(ctx, "ROLLBACK TO mine"))
			defer rows.Close()
			rows.Next()
			return rows.Err()
		}))
		Equal(t, states(store), []string{"orders current", "stock current"})
		Equal(t, db.Rows(counts), []string{"o|pen|1"})
	})
}

func TestTheOldBuildIsNotToldToDropItsSuccessor(t *testing.T) {
	db := SQLite(t)
	old := db.Open(shop)
	renamed := shopWith(orders, projection.New("inventory", projection.Stamp{}, func(p *projection.Plan) { projection.Keep(p, lines) }))
	Check(t, db.Open(renamed, leave).Drop(ctx, "stock"))
	db.Open(renamed)
	err := Err(old.Append(ctx, open("o")))
	Equal(t, As[*replay.StaleError](t, err).State, replay.Superseded)
	Refused(t, err, "gave its table to projection inventory")
}

func TestAClosedStoreSaysSo(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(shop)
		Check(t, store.Close())
		for _, err := range []error{Err(store.Append(ctx, open("o"))), Err(store.Status(ctx)), Err(store.Rebuild(ctx, replay.RebuildOptions{}))} {
			Equal(t, fmt.Sprint(err), "the store was closed")
		}
	})
}

func TestRowsLeftOpenDoNotBlockOtherStatements(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		store := db.Open(shop)
		fill(t, store, 200)
		Check(t, store.Write(ctx, func(tx *replay.Tx) error {
			rows := Must(tx.SQL().QueryContext(ctx, "SELECT order_id FROM openings ORDER BY seq"))
			for i := range 200 {
				var id string
				Equal(t, rows.Next(), true)
				Check(t, rows.Scan(&id))
				got, _, err := openings.Get(tx, id)
				Equal(t, []any{got.Seq, err}, []any{int64(3*i + 1), nil})
			}
			Must(tx.SQL().QueryContext(ctx, "SELECT * FROM lines")) //nolint:rowserrcheck // It is left open on purpose.
			tx.SQL().QueryRowxContext(ctx, "SELECT * FROM lines")
			return errors.Join(rows.Err(), Err(tx.Append(open("last"))))
		}))
		Equal(t, Must(store.Status(ctx)).Head, 601)
	})
}
