// These tests are the conformance suite. They hold each back end to what this package's interfaces say,
// with nothing of the engine in between.
package backend_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/replay/postgres"
)

var (
	ctx   = context.Background()
	pairs = &data.Shape{Name: "pairs", Keys: 1, Indexes: [][]string{{"v"}}, Columns: []data.Column{
		{Name: "k", Type: data.TypeInt}, {Name: "v", Type: data.TypeText},
	}}
)

// conform runs a test on each back end, with a table of pairs that has the row 1=a.
func conform(t *testing.T, test func(t *testing.T, raw DB, db backend.DB)) {
	t.Helper()
	t.Parallel()
	run := func(t *testing.T, raw DB, db backend.DB) {
		commit(t, db, func(tx backend.Tx) {
			Check(t, tx.Create(pairs))
			Check(t, write(tx, pairs, data.Insert, 1, "a"))
		})
		test(t, raw, db)
	}
	Each(t, func(t *testing.T, raw DB) { run(t, raw, raw.Backend(time.Minute)) })
	for _, mode := range []string{"cache_statement", "cache_describe", "describe_exec", "exec"} {
		t.Run("awkward "+mode, func(t *testing.T) {
			raw := Postgres(t)
			run(t, raw, raw.Awkward().With("default_query_exec_mode", mode).Backend(time.Minute))
		})
	}
	t.Run("awkward pool", func(t *testing.T) {
		raw := Postgres(t)
		pool := Must(pgxpool.New(ctx, raw.Awkward().With("client_encoding", "UTF8").With("pool_max_conns", "8").Target))
		t.Cleanup(pool.Close)
		run(t, raw, raw.BackendOn(postgres.Pool(pool), time.Minute))
	})
}

// join adds the one row of a change to another.
func join(to, from data.Change) {
	to.Rows.Add([]byte(from.Rows.Row(0)), len(from.Rows.Key(0)), from.Rows.Origin(0))
}

func begin(t *testing.T, db backend.DB, mode backend.Mode) backend.Tx {
	tx := Must(db.Begin(ctx, mode))
	t.Cleanup(tx.Rollback)
	return tx
}

func commit(t *testing.T, db backend.DB, fn func(backend.Tx)) {
	t.Helper()
	tx := begin(t, db, backend.Bulk)
	fn(tx)
	Check(t, tx.Commit())
}

func change(table *data.Shape, op data.Op, row ...data.Value) data.Change {
	c := data.Change{Table: table, Op: op, Rows: &data.Batch{}}
	c.Rows.Add(data.PackAll(nil, row), len(data.Pack(nil, row[0])), data.Origin{Seq: 42})
	return c
}

func write(tx backend.Tx, table *data.Shape, op data.Op, key int64, value ...string) error {
	return tx.Write(change(table, op, append([]data.Value{data.Int(key)}, backend.Texts(value)...)...))
}

func contents(tx backend.Tx) string {
	return strings.Join(Must(backend.Strings(tx.Query("SELECT k || '=' || v FROM pairs ORDER BY k"))), " ")
}

func committed(t *testing.T, db backend.DB) string {
	tx := begin(t, db, backend.Snapshot)
	defer tx.Rollback()
	return contents(tx)
}

func TestEveryTypeReadsBackAsItWasWritten(t *testing.T) {
	conform(t, func(t *testing.T, _ DB, db backend.DB) {
		for i, c := range []struct {
			of    data.Type
			value data.Value
		}{
			{data.TypeInt, data.Int(math.MinInt64)}, {data.TypeReal, data.Real(0.1 + 0.2)}, {data.TypeBool, data.Bool(true)},
			{data.TypeText, data.Text("it's $1 \\ é")}, {data.TypeText, data.Text("")}, {data.TypeBlob, data.Blob("\x00\xff")},
			{data.TypeText, data.Text("NULL")}, {data.TypeText, data.Text(` {"a", b} `)}, {data.TypeJSONB, data.Text(`{"a":"\""}`)},
			{data.TypeBlob, data.Blob("")}, {data.TypeTime, data.Int(-1)}, {data.TypeTimestamp, data.Int(1_800_000_000_000_001)},
			{data.TypeJSON, data.Text(`{"b":1,"a":2}`)}, {data.TypeDecimal, data.Text("-12345678901234567890.5")},
			{data.TypeUUID, data.Text("00000000-0000-4000-8000-00000000000a")},
		} {
			shape := &data.Shape{Name: fmt.Sprint("t", i), Keys: 1, Columns: []data.Column{pairs.Columns[0], {Name: "v", Type: c.of, Nullable: true}}}
			want := [][]data.Value{{data.Int(1), c.value}, {data.Int(2), {}}}
			together := data.Change{Table: shape, Op: data.Upsert, Rows: new(data.Batch)}
			for key := range int64(8) {
				want = append(want, []data.Value{data.Int(3 + key), want[key%2][1]})
				join(together, change(shape, data.Upsert, want[2+key]...))
			}
			commit(t, db, func(tx backend.Tx) {
				Check(t, tx.Create(shape))
				for _, row := range want[:2] {
					Check(t, tx.Write(change(shape, data.Insert, row...)))
				}
				Check(t, tx.Write(together))
				table := Must(tx.Inspect(shape.Name))[shape.Name]
				Equal(t, table.Differences(shape), nil)
				var got [][]data.Value
				for row, err := range tx.Scan(table, shape.Names()) {
					got = append(got, slices.Clone(Must(row, err)))
				}
				Equal(t, got, want)
			})
		}
	})
}

func TestEachOperationChangesItsRows(t *testing.T) {
	conform(t, func(t *testing.T, _ DB, db backend.DB) {
		commit(t, db, func(tx backend.Tx) {
			Check(t, write(tx, pairs, data.Upsert, 1, "b"))
			Check(t, write(tx, pairs, data.Upsert, 2, "c"))
			Check(t, write(tx, pairs, data.Insert, 3, "d"))
			Check(t, write(tx, pairs, data.Delete, 2))
			Equal(t, contents(tx), "1=b 3=d")
		})
		tx := begin(t, db, backend.Write)
		err := write(tx, pairs, data.Insert, 3, "again")
		if err == nil {
			err = tx.Commit() // A write may be sent late.
		}
		Equal(t, As[*data.DuplicateError](t, err).Origin.Seq, 42)
		tx.Rollback()
		Equal(t, committed(t, db), "1=b 3=d")
	})
}

func TestASnapshotSeesOneMomentAndARollbackLeavesNothing(t *testing.T) {
	conform(t, func(t *testing.T, _ DB, db backend.DB) {
		early := begin(t, db, backend.Snapshot)
		Equal(t, contents(early), "1=a")
		commit(t, db, func(tx backend.Tx) { Check(t, write(tx, pairs, data.Insert, 2, "b")) })
		Equal(t, contents(early), "1=a")
		early.Rollback()

		undone := begin(t, db, backend.Bulk)
		Check(t, undone.Drop("pairs"))
		undone.Rollback()
		Equal(t, committed(t, db), "1=a 2=b")
	})
}

func TestEachLockHasOneHolder(t *testing.T) {
	conform(t, func(t *testing.T, raw DB, db backend.DB) {
		other := raw.Backend(0)
		tryToWrite := func() error {
			tx, err := other.Begin(ctx, backend.Write)
			if err != nil {
				return err
			}
			defer tx.Rollback()
			return Err(backend.First(tx.Query("SELECT 1")))
		}
		commit(t, db, func(tx backend.Tx) {
			contents(tx)
			Is(t, tryToWrite(), backend.ErrLocked)
			Equal(t, committed(t, other), "1=a")
		})
		Check(t, tryToWrite())

		rebuilding := Must(db.LockRebuild(ctx))
		Is(t, Err(other.LockRebuild(ctx)), backend.ErrLocked)
		Check(t, tryToWrite())
		Check(t, rebuilding.Check())
		rebuilding.Release()
		Must(other.LockRebuild(ctx)).Release()

		named := Must(db.TryLock(ctx, "mail"))
		Equal(t, []bool{Must(db.TryLock(ctx, "mail")) == nil, Must(other.TryLock(ctx, "mail")) == nil}, []bool{true, true})
		Must(other.TryLock(ctx, "post")).Release()
		named.Release()
		Must(other.TryLock(ctx, "mail")).Release()
	})
}

func TestInspectFollowsEachDefinition(t *testing.T) {
	conform(t, func(t *testing.T, raw DB, db backend.DB) {
		raw.Exec("CREATE VIEW seen AS SELECT k FROM pairs")
		commit(t, db, func(tx backend.Tx) {
			inspect := func() *backend.Table { return Must(tx.Inspect("pairs"))["pairs"] }
			found := Must(tx.Inspect("pairs", "seen", "absent"))
			Equal(t, []bool{found["pairs"].IsTable, found["seen"].IsTable, found["absent"] != nil}, []bool{true, false, false})
			Equal(t, Must(tx.Tables()), []string{"pairs"})
			Equal(t, inspect().MissingIndexes(pairs), nil)
			Check(t, tx.DropIndex(inspect().Indexes[0].Name))
			Equal(t, inspect().MissingIndexes(pairs), pairs.Indexes)
			Check(t, tx.AddColumn("pairs", data.Column{Name: "n", Type: data.TypeInt, Default: new("7")}))
			Equal(t, inspect().Differences(pairs), []string{"column n is not declared"})
			Equal(t, Must(backend.Integer(tx.Query("SELECT n FROM pairs"))), 7)
			Check(t, tx.Drop("absent"))
		})
	})
}

func TestOnlyACorrectionPassesASeal(t *testing.T) {
	conform(t, func(t *testing.T, raw DB, db backend.DB) {
		sealed := &data.Shape{Name: "sealed", Keys: 1, Columns: []data.Column{{Name: "seq", Type: data.TypeInt}, pairs.Columns[1]}}
		commit(t, db, func(tx backend.Tx) {
			Check(t, tx.Create(sealed))
			Check(t, tx.Seal(sealed))
			Check(t, write(tx, sealed, data.Insert, 1, "a"))
		})
		commit(t, db, func(tx backend.Tx) {
			Check(t, tx.Correct("sealed", func(bool) error { return write(tx, sealed, data.Upsert, 1, "b") }))
			Equal(t, Must(tx.Inspect("sealed"))["sealed"].Sealed, true)
		})
		Refused(t, raw.TryExec("UPDATE sealed SET v = 'c'"), "append-only")
		Refused(t, raw.TryExec("DELETE FROM sealed"), "append-only")
		Equal(t, raw.Rows("SELECT v FROM sealed"), []string{"b"})
	})
}

func TestAStagedTableTakesTheLiveOnesPlace(t *testing.T) {
	conform(t, func(t *testing.T, raw DB, db backend.DB) {
		raw.Exec("CREATE VIEW seen AS SELECT v FROM pairs")
		var names backend.ScratchNames
		replacements := func(tx backend.Tx) []backend.Replacement {
			return []backend.Replacement{{Table: pairs, Existing: Must(tx.Inspect("pairs"))["pairs"], NewName: names.Next("new"), AuxName: names.Next("aux")}}
		}
		commit(t, db, func(tx backend.Tx) {
			staged := Must(tx.Stage(replacements(tx)))
			Check(t, write(tx, staged.Target(0), data.Insert, 2, "b"))
			Check(t, staged.Publish(tx))
			Equal(t, Must(tx.Scratch()), nil)
		})
		var staged backend.Staged
		commit(t, db, func(tx backend.Tx) {
			staged = Must(tx.StageOnline(replacements(tx)))
			Check(t, write(tx, staged.Target(0), data.Insert, 3, "c"))
			Equal(t, slices.Contains(Must(tx.Scratch()), staged.Target(0).Name), true)
		})
		Equal(t, committed(t, db), "2=b")
		commit(t, db, func(tx backend.Tx) {
			Check(t, staged.Publish(tx))
			Equal(t, Must(tx.Inspect("pairs"))["pairs"].MissingIndexes(pairs), nil)
			Equal(t, Must(tx.Verify("pairs")), nil)
		})
		Equal(t, raw.Rows("SELECT * FROM seen"), []string{"c"})
	})
}

func TestATrailHasAnyonesChangesUntilItIsDropped(t *testing.T) {
	conform(t, func(t *testing.T, raw DB, db backend.DB) {
		trail := backend.NewTrail(pairs)
		commit(t, db, func(tx backend.Tx) { Check(t, tx.Track(trail)) })
		raw.Exec("INSERT INTO pairs VALUES (2, 'b'); UPDATE pairs SET v = 'c' WHERE k = 1; DELETE FROM pairs WHERE k = 2")
		commit(t, db, func(tx backend.Tx) {
			var got []string
			for _, entry := range All(trail.Read(tx, 0)) {
				if entry.Event != backend.RowSeen {
					got = append(got, fmt.Sprint(entry.Event == backend.RowWritten, data.UnpackAll(entry.Row)))
				}
			}
			Equal(t, got, []string{`true [2 "b"]`, `false [1 "a"]`, `true [1 "c"]`, `false [2 "b"]`})
			Check(t, tx.Drop(trail.Name))
		})
		raw.Exec("DELETE FROM pairs")
	})
}

func TestAListenerHearsOfAnotherConnectionsCommit(t *testing.T) {
	conform(t, func(t *testing.T, raw DB, db backend.DB) {
		listening, stop := context.WithCancel(ctx)
		woken, ended := make(chan struct{}, 100), make(chan struct{})
		go func() {
			defer close(ended)
			db.Listen(listening, func() { woken <- struct{}{} })
		}()
		other := raw.Backend(time.Minute)
		Eventually(t, "it is woken again and again", func() bool {
			commit(t, other, func(tx backend.Tx) { Check(t, write(tx, pairs, data.Upsert, 1, time.Now().String())) })
			return len(woken) > 2
		})
		stop()
		<-ended
	})
}

func TestADuplicateAnywhereInALargeBatchIsNamed(t *testing.T) {
	conform(t, func(t *testing.T, _ DB, db backend.DB) {
		for _, first := range []int64{-298, -50, 1} {
			batch := data.Change{Table: pairs, Op: data.Insert, Rows: &data.Batch{}}
			for key := first; key < first+300; key++ {
				join(batch, change(pairs, data.Insert, data.Int(key), data.Text("b")))
			}
			tx := begin(t, db, backend.Write)
			Equal(t, As[*data.DuplicateError](t, tx.Write(batch)).Key, string(data.Pack(nil, data.Int(1))))
			tx.Rollback()
		}
	})
}
