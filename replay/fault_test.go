package replay_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/replay"
)

// TestEveryStatementCanFail fails, or cancels at, the Nth statement of an operation,
// for every N. It must report that and change nothing, or succeed and change all.
func TestEveryStatementCanFail(t *testing.T) {
	old, rebuilt := []string{"o0|ink|9", "o0|pen|9"}, []string{"o0|ink|2", "o0|pen|1"}
	rebuild := func(online, ifStale bool) func(context.Context, *replay.Store) error {
		return func(ctx context.Context, s *replay.Store) error {
			return Err(s.Rebuild(ctx, replay.RebuildOptions{Online: online, IfStale: ifStale, Only: []string{"stock"}}))
		}
	}
	for name, op := range map[string]struct {
		run  func(context.Context, *replay.Store) error
		done []string
	}{
		"append":         {func(ctx context.Context, s *replay.Store) error { return Err(s.Append(ctx, add("o0", "pen", 1))) }, []string{"o0|ink|9", "o0|pen|10"}},
		"rebuild":        {rebuild(false, false), rebuilt},
		"online":         {rebuild(true, false), rebuilt},
		"upgrade":        {rebuild(false, true), rebuilt},
		"online upgrade": {rebuild(true, true), rebuilt},
	} {
		for _, how := range []string{"fail", "cancel"} {
			t.Run(name+"/"+how, func(t *testing.T) {
				t.Parallel()
				Each(t, func(t *testing.T, db DB) {
					upgrade := strings.HasSuffix(name, "upgrade")
					if upgrade && db.Postgres {
						return // There an upgrade runs the same statements as a rebuild.
					}
					var left atomic.Int64
					var stop atomic.Pointer[context.CancelFunc]
					fault := errors.New("injected")
					store := db.Hooked(shop, replay.Options{}, func(string) error {
						if left.Add(-1) != 0 {
							return nil
						} else if how == "fail" {
							return fault
						}
						(*stop.Load())()
						return nil
					})
					if how == "cancel" {
						fault = context.Canceled
					}
					fill(t, store, 1)
					conn := db.Connect()
					defer conn.Close()
					look := func() (rows []string, records int) {
						Check(t, conn.SelectContext(ctx, &rows, "SELECT order_id || '|' || sku || '|' || count FROM lines ORDER BY 1"))
						Check(t, conn.GetContext(ctx, &records, "SELECT count(*) FROM shop_row"))
						return rows, records
					}
					failures := 0
					for n, reached := int64(1), true; reached; n++ {
						Must(conn.ExecContext(ctx, "UPDATE lines SET count = 9"))
						if upgrade {
							Must(conn.ExecContext(ctx, "DELETE FROM refold_positions WHERE projection = 'stock'"))
						}
						_, before := look()
						running, cancel := context.WithCancel(ctx)
						stop.Store(&cancel)
						left.Store(n)
						err := op.run(running, store)
						reached = left.Swap(-1) <= 0
						cancel()
						if rows, after := look(); err == nil {
							Equal(t, rows, op.done)
						} else {
							Is(t, err, fault)
							Equal(t, []any{rows, after}, []any{old, before})
							failures++
						}
						if strings.HasPrefix(name, "online") && len(db.Tables("refold_")) > 3 { // so that the next run starts alike
							Check(t, rebuild(false, false)(ctx, store))
						}
					}
					if failures < 8 {
						t.Errorf("only %d faults came back", failures)
					}
					Equal(t, db.Tables("refold_"), []string{"refold_catalog", "refold_format", "refold_positions"})
				})
			})
		}
	}
}

func TestAFullDatabaseLosesNothing(t *testing.T) {
	db := SQLite(t)
	fill(t, db.Open(shopWith(orders)), 2000)
	store := db.Open(shop, leave)
	limit := func(pages string) {
		Check(t, store.Write(ctx, func(tx *replay.Tx) error { return Err(tx.SQL().ExecContext(ctx, "PRAGMA max_page_count = "+pages)) }))
	}
	limit(db.Rows("SELECT page_count + 8 FROM pragma_page_count")[0])
	before := db.Rows("SELECT * FROM openings")
	for _, online := range []bool{false, true} {
		Refused(t, Err(store.Rebuild(ctx, replay.RebuildOptions{Online: online})), "full")
		Equal(t, db.Tables("lines"), nil)
	}
	Refused(t, store.Write(ctx, func(tx *replay.Tx) error {
		Must(tx.Append(open("first")))
		Must(tx.Append(add("o", strings.Repeat("s", 1<<19), 1)))
		_, _ = tx.SQL().ExecContext(ctx, "SELECT 1") // The flush fails, and the caller goes on.
		_, _ = tx.Append(open("second"))
		return nil
	}), "full")
	Equal(t, db.Rows("SELECT * FROM openings"), before)
	Equal(t, db.Rows("SELECT count(*) FROM shop_row UNION ALL SELECT * FROM pragma_integrity_check"), []string{"6000", "ok"})
	limit(fmt.Sprint(1 << 30))
	Must(store.Rebuild(ctx, replay.RebuildOptions{}))
	Clean(t, store)
}

func TestALockHeldTooLong(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		holder, other := db.Open(shop), db.Open(shop, replay.Options{Timeout: -1})
		Check(t, holder.Write(ctx, func(*replay.Tx) error {
			Is(t, Err(other.Append(ctx, open("o"))), replay.ErrLocked)
			Is(t, Err(other.Rebuild(ctx, replay.RebuildOptions{})), replay.ErrLocked)
			Clean(t, other)
			return nil
		}))
		Equal(t, Must(other.Append(ctx, open("o"))), 1)
		Is(t, Err(db.Open(shop, replay.Options{ReadOnly: true}).Append(ctx, open("p"))), replay.ErrReadOnly)
	})
}

// This fails every ninth statement, since each run has many rows.
func TestAnUpgradeThatReplacesATableAfterAllCanFail(t *testing.T) {
	for online, orders := range map[bool]int{false: 1500, true: 6000} {
		db := SQLite(t)
		old := db.Open(shop)
		fill(t, old, orders)
		var left atomic.Int64
		fault := errors.New("injected")
		store := db.Hooked(build(2, "b", 10), leave, func(string) error {
			if left.Add(-1) == 0 {
				return fault
			}
			return nil
		})
		const total = "SELECT sum(count) FROM lines"
		failures := 0
		for ; states(old)[1] == "stock current"; failures++ {
			Equal(t, db.Rows(total), []string{fmt.Sprint(3 * orders)})
			left.Store(int64(1 + 9*failures))
			if _, err := store.Rebuild(ctx, replay.RebuildOptions{IfStale: true, Online: online}); err != nil {
				Is(t, err, fault)
			}
		}
		Equal(t, failures > 5, true)
		Equal(t, db.Rows(total), []string{fmt.Sprint(30 * orders)})
	}
}
