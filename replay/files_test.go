package replay_test

import (
	"os"
	"runtime"
	"testing"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/internal/backend"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/replay"
)

// everyoneNotices checks that a writer, and each kind of watcher, ends once change has happened.
func everyoneNotices(t *testing.T, store *replay.Store, change func()) {
	t.Helper()
	ended := make(chan error, 3)
	changes := store.Watch(t.Context(), "never")
	go func() { ended <- ending(changes) }()
	go func() { ended <- ending(store.Follow(t.Context(), capability.Query{})) }()
	go func() { ended <- store.KeepUp(t.Context()) }()
	change()
	Is(t, Err(store.Append(ctx, open("unread"))), replay.ErrReplaced)
	for range 3 {
		Is(t, <-ended, replay.ErrReplaced)
	}
}

func TestAStoreNoticesThatItsFilesHaveGone(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("an open file cannot be removed")
	}
	for name, change := range map[string]func(path, backup string) error{
		"deleted":  func(path, _ string) error { return os.Remove(path) },
		"replaced": func(path, backup string) error { return os.Rename(backup, path) },
		"its log":  func(path, _ string) error { return os.Remove(path + "-wal") },
	} {
		t.Run(name, func(t *testing.T) {
			db, backup := SQLite(t), SQLite(t)
			store := db.Open(shop)
			fill(t, store, 1)
			Must(store.Copy(ctx, backup.Target, replay.CopyOptions{}))
			everyoneNotices(t, store, func() { Check(t, change(db.Target, backup.Target)) })
		})
	}
}

func TestAStoreNoticesThatHistoryWentBack(t *testing.T) {
	for _, regrown := range []string{"", "; INSERT INTO shop_row VALUES (2, 'other', 0), (3, 'other', 0)"} {
		Each(t, func(t *testing.T, db DB) {
			schema := shopWith()
			schema.Kinds = append(schema.Kinds, capability.NewKind("other"))
			store := db.Open(schema)
			appendAll(t, store, open("kept"), schema.Kinds[3].New())
			unguard := "DROP TRIGGER " + backend.ObjectName("shop_row", "no", "delete")
			if db.Postgres {
				unguard = "DROP TRIGGER refold_append_only ON shop_row"
			}
			everyoneNotices(t, store, func() { db.Exec("BEGIN; " + unguard + "; DELETE FROM shop_row WHERE seq = 2" + regrown + "; COMMIT") })
			Must(db.Open(schema).Append(ctx, open("opened again")))
		})
	}
}

func TestFilesThatWouldGiveWrongAnswersAreRefused(t *testing.T) {
	db := SQLite(t)
	db.Exec("PRAGMA encoding = 'UTF-16'; CREATE TABLE mine (a)")
	Refused(t, Err(db.TryOpen(shop)), "UTF-16", "UTF-8")

	if runtime.GOOS != "windows" {
		db = SQLite(t)
		store := db.Open(shop)
		Check(t, os.Link(db.Target, db.Target+".link"))
		Refused(t, Err(store.Append(ctx, open("o"))), "2 hard links")
		warning := []string{db.Target + " has 2 hard links, so commits made by another of its names may be missing here"}
		Equal(t, Must(store.Compare(ctx, replay.CompareOptions{})).Warnings, warning)
		Equal(t, Must(store.Copy(ctx, db.Target+".copy", replay.CopyOptions{})).Warnings, warning)
		Check(t, os.Remove(db.Target+".link"))
		Must(store.Append(ctx, open("o")))
	}
}

func TestAVacuumedCopyReturnsToWALMode(t *testing.T) {
	db, restored := SQLite(t), SQLite(t)
	db.Open(shop)
	db.Exec("VACUUM INTO $1", restored.Target)
	Must(restored.Open(shop).Append(ctx, open("o")))
	Equal(t, restored.Rows("PRAGMA journal_mode"), []string{"wal"})
}
