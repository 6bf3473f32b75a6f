package cmd_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	. "github.com/refold/refold/internal/dev/dbtest"
)

// wideRows is a small log that gives 8 MB of state.
func wideRows(t *testing.T) (db DB, schema string) {
	db, schema = SQLite(t), filepath.Join(t.TempDir(), "wide.star")
	db.Exec(`CREATE TABLE events (seq INTEGER PRIMARY KEY, kind text DEFAULT 'Seen', data text DEFAULT '{}');
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2000) INSERT INTO events (seq) SELECT i FROM n`)
	Check(t, os.WriteFile(schema, []byte(`log(name = "wide", source = "events", position = "seq", kind = "kind", data = "data")
wide = table("wide", key = {"id": "int"}, columns = {"text": "text"})
def seen(e):
    wide.put(id = e.seq, text = (wide.get(e.seq // 2) or {"text": "x" * 4000})["text"])
projection("wide", tables = [wide], on = {"Seen": seen})
`), 0o600))
	return db, schema
}

func TestStateThatFillsTheDiskLeavesTheOldTablesAndNoFile(t *testing.T) {
	db, schema := wideRows(t)
	command(t, "rebuild-projections", db.Target, "--schema", schema, "--memory", "100kB").expect(t, 0)
	command(t, "replay-and-compare", db.Target, "--schema", schema, "--memory", "1.5 MiB").expect(t, 0)
	db.Exec("DELETE FROM wide WHERE id > 3")
	for _, name := range []string{"rebuild-projections", "replay-and-compare"} {
		folder := t.TempDir()
		const script = `trap '' XFSZ; ulimit -f 1000; TMPDIR=$1 exec "$2" "$3" --schema "$4" --memory 100kB`
		said, err := exec.Command("bash", "-c", script, "", folder, filepath.Join(bin, name), db.Target, schema).CombinedOutput()
		Equal(t, As[*exec.ExitError](t, err).ExitCode(), 2)
		Refused(t, errors.New(string(said)), "keeping rows in a temporary file", folder, "TMPDIR")
		Equal(t, Must(os.ReadDir(folder)), []os.DirEntry{})
		Equal(t, db.Rows("SELECT id FROM wide"), []string{"1", "2", "3"})
	}
}

func TestASizeOfMemoryNeedsItsUnit(t *testing.T) {
	for _, size := range []string{"512", "0MiB", "-1GB", "1,5GB", "lots", ""} {
		said, _ := exec.Command(filepath.Join(bin, "replay-and-compare"), "any.db", "--memory", size).CombinedOutput()
		Refused(t, errors.New(string(said)), "--memory", "such as 512MiB")
	}
}
