//go:build cgo

package sqlite_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mattn/go-sqlite3"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	. "github.com/refold/refold/internal/dev/dbtest"
)

func snapshot(ctx context.Context, t *testing.T, db DB) backend.Tx {
	tx := Must(db.Backend(time.Minute).Begin(ctx, backend.Snapshot))
	t.Cleanup(tx.Rollback)
	return tx
}

// collect returns the rows that came before the end, or before an error.
func collect(rows data.Rows) (all [][]data.Value, _ error) {
	for row, err := range rows {
		if err != nil {
			return all, err
		}
		all = append(all, slices.Clone(row))
	}
	return all, nil
}

func TestASweepGivesWhatTheDriverGives(t *testing.T) {
	db, random := SQLite(t), rand.New(rand.NewPCG(1, 2))
	values := []any{
		nil, 0, -1, math.MaxInt64, math.MinInt64, 0.5, -1e308, math.Inf(1), "", "é😀", "a\x00b", "\xff", []byte{}, []byte{0, 255},
		strings.Repeat("long", 500),
	}
	db.Exec("CREATE TABLE mixed (a, b, c)")
	tx := db.Connect().MustBegin()
	for range 30_000 {
		tx.MustExec("INSERT INTO mixed VALUES (?, ?, ?)", values[random.IntN(len(values))], values[random.IntN(len(values)-1)], random.Int64())
	}
	Check(t, tx.Commit())
	reader := snapshot(t.Context(), t, db)
	for sql, args := range map[string][]data.Value{
		"SELECT * FROM mixed":                                             nil,
		"SELECT * FROM mixed WHERE rowid > $1 AND a = $2":                 {data.Int(100), data.Text("")},
		"SELECT c FROM mixed WHERE a = $1":                                {data.Text("a\x00b")},
		"SELECT c, $1 FROM mixed":                                         {{}},
		"SELECT zeroblob(3000000), c FROM mixed LIMIT 3":                  nil,
		"SELECT a" + strings.Repeat(", c", 1999) + " FROM mixed LIMIT 50": nil,
	} {
		swept, streamed := Must(collect(reader.Sweep(sql, args...))), Must(collect(reader.Stream(sql, args...)))
		if len(swept) == 0 || !slices.EqualFunc(swept, streamed, slices.Equal) {
			t.Errorf("%.60s: a sweep gives %d rows, which are not the driver's %d", sql, len(swept), len(streamed))
		}
	}
}

func TestASweepFailsAsTheDriverDoes(t *testing.T) {
	db := SQLite(t)
	db.Exec(`CREATE TABLE texts AS SELECT '1' AS text UNION ALL SELECT '2' UNION ALL SELECT '{'`)
	reader := snapshot(t.Context(), t, db)
	for _, sql := range []string{"SELECT json(text) FROM texts", "SELECT * FROM absent", "SELEC 1"} {
		swept, err := collect(reader.Sweep(sql))
		streamed, want := collect(reader.Stream(sql))
		Equal(t, swept, streamed)
		Equal(t, fmt.Sprint(err), want.Error())
		Equal(t, As[sqlite3.Error](t, err).Code, As[sqlite3.Error](t, want).Code)
	}
}

func TestASweepEndsWithItsContextInTheMiddleOfAStep(t *testing.T) {
	db := SQLite(t)
	db.Exec("CREATE TABLE unused (a)")
	ctx, cancel := context.WithCancel(t.Context())
	reader := snapshot(ctx, t, db)
	time.AfterFunc(20*time.Millisecond, cancel)
	_, err := collect(reader.Sweep("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"))
	Equal(t, errors.Is(err, context.Canceled), true)
}
