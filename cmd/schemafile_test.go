package cmd_test

import (
	"math/rand/v2"
	"testing"
	"time"

	. "github.com/refold/refold/internal/dev/dbtest"
)

func TestFollowingALogInAnotherDatabaseAcrossKills(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		log := SQLite(t)
		log.Exec(`PRAGMA journal_mode = wal; CREATE TABLE emt_messages (stream_id DEFAULT 'c', message_type, global_position INTEGER PRIMARY KEY,
message_data DEFAULT '{"quantity": 1, "product": {"cents": 2}}', is_archived DEFAULT 0, created DEFAULT CURRENT_TIMESTAMP);
INSERT INTO emt_messages (message_type) VALUES ('CartOpened')`)
		rebuild := func(flag string) *process {
			return command(t, "rebuild-projections", db.Target, "--log", log.Target, "--schema", "../replay/examples/stores/emmett-sqlite.star", flag)
		}
		random := rand.New(rand.NewPCG(1, 2))
		for range 8 {
			follower := rebuild("--follow").start()
			log.Exec("INSERT INTO emt_messages (message_type) WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3000) SELECT 'ItemAdded' FROM n")
			time.Sleep(time.Duration(random.IntN(200)) * time.Millisecond)
			Check(t, follower.Process.Kill())
			follower.expect(t, -1)
		}
		follower := rebuild("--follow").start()
		Eventually(t, "it catches up", func() bool { return rebuild("--status").start().code() == 0 })
		Check(t, follower.Process.Kill())
		follower.expect(t, -1)
		Equal(t, db.Rows("SELECT items, cents FROM cart_totals"), []string{"24000|48000"})
		Equal(t, log.Tables("refold"), nil)
	})
}
