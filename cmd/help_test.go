package cmd_test

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	. "github.com/refold/refold/internal/dev/dbtest"
)

func TestHelpGroupsFlagsByTaskAndItsSchemaFileWorks(t *testing.T) {
	says(t, command(t, "agent-bus", "--help").expect(t, 0), `Set up:\n  init .*Share files:\n  who `)
	says(t, command(t, "replay-and-compare", "--help").expect(t, 0), `Write a repair:\n +--patch FILE.*Always:\n +--memory.*--json`)
	help := command(t, "rebuild-projections", "--help").expect(t, 0)
	says(t, help, `Back up or restore:\n +--into FILE`)

	example := regexp.MustCompile(`(?s)  log\(.*placed\}\)\n`).FindString(help)
	db, schema := SQLite(t), filepath.Join(t.TempDir(), "help.star")
	Check(t, os.WriteFile(schema, regexp.MustCompile(`(?m)^  `).ReplaceAll([]byte(example), nil), 0o600))
	db.Exec(`CREATE TABLE events AS SELECT 1 AS id, 'OrderPlaced' AS type, '{"order": "a", "total": 5}' AS payload`)
	command(t, "rebuild-projections", db.Target, "--schema", schema).expect(t, 0)
	Equal(t, db.Rows("SELECT * FROM orders"), []string{"a|5"})
}
