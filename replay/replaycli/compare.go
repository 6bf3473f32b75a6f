package replaycli

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/refold/refold/internal/cli"
	"github.com/refold/refold/replay"
)

type compare struct {
	command
	maxDiffs int
	junit    string
}

// Compare runs replay-and-compare for a schema, and exits.
func Compare(schema replay.Schema, options Options) {
	c := &compare{command: newCommand(schema, options)}
	root := &cobra.Command{
		Long: "Replays one snapshot of the history and compares every projection table with what is stored.\n" +
			"It writes nothing to DB, which is a SQLite path or a postgres:// URL. Run from a newer build,\n" +
			"it shows which rows an upgrade would change.\n\n" +
			"Exit codes: 0 equal, 1 different, 2 could not do it, 3 locked, 130 interrupted.",
		Example: "  COMMAND app.db\n  COMMAND app.db --max-diffs 100\n  COMMAND backup.db --json --junit report.xml",
		RunE:    c.run,
	}
	root.Flags().IntVar(&c.maxDiffs, "max-diffs", 20, "show `N` differences for each table; all are counted")
	root.Flags().StringVar(&c.junit, "junit", "", "also write a JUnit report to `FILE`, one case for each table")
	c.main(root)
}

func (c *compare) run(cmd *cobra.Command, args []string) error {
	if c.maxDiffs < 0 {
		return cli.Usage("--max-diffs cannot be negative")
	}
	if isDatabase(c.junit, args[0]) {
		return cli.Usage("--junit would overwrite a database; give a new path")
	}
	result, name, err := c.compare(cmd, args[0])
	c.EndProgress()
	var junitErr error
	if c.junit != "" && name != "" && cmd.Context().Err() == nil {
		junitErr = writeJUnit(c.junit, c.schema.Name, result, err)
	}
	if err != nil {
		return err
	}
	repair := c.repair(name, result)
	if c.JSON {
		err = cli.WriteJSON(os.Stdout, struct {
			replay.Comparison
			Repair string `json:"repair"`
		}{result, repair})
	} else {
		_, err = fmt.Print(describe(result, repair))
	}
	if err := cmp.Or(err, junitErr); err != nil || result.Equal {
		return err
	}
	if len(result.Strays) > 0 {
		return errInconsistentHistory
	}
	return cli.ErrNo
}

var errInconsistentHistory = &cli.Failure{
	Exit: cli.ExitFailed,
	Code: "inconsistent_history",
	Message: "history has rows that belong to no record, or to a record of the wrong kind, so something else has written to it. " +
		"No rebuild removes them: restore a backup, or skip the records that have a surplus row",
}

// compare also returns the store's name, if it could be opened.
func (c *compare) compare(cmd *cobra.Command, target string) (replay.Comparison, string, error) {
	store, err := c.open(cmd, target, true)
	if err != nil {
		return replay.Comparison{}, "", err
	}
	defer store.Close()
	result, err := store.Compare(cmd.Context(), replay.CompareOptions{Only: c.only, MaxDiffs: cmp.Or(c.maxDiffs, -1)})
	return result, store.Name(), err
}

// isDatabase reports whether a path is the database, or one of its side files.
func isDatabase(path, database string) bool {
	file, err := os.Stat(path)
	return err == nil && slices.ContainsFunc([]string{"", "-wal", "-shm", "-journal"}, func(suffix string) bool {
		other, err := os.Stat(database + suffix)
		return err == nil && os.SameFile(file, other)
	})
}

// repair returns the command that mends the tables, or "" if there is none. It never
// suggests undoing a later build's work.
func (c *compare) repair(database string, result replay.Comparison) string {
	command := c.RebuildCommand + " " + cli.ShellWord(database)
	var projections []string
	for _, t := range result.Tables {
		if slices.ContainsFunc(t.Problems, func(p replay.Problem) bool { return p.Code == replay.CorruptTable }) {
			if strings.Contains(database, "://") {
				database = c.schema.Name + ".db"
			}
			return command + " --into " + cli.ShellWord(database+".rescued")
		}
		superseded := func(p replay.ProjectionStatus) bool { return p.Name == t.Projection && p.State == replay.Superseded }
		if !t.Equal() && !slices.ContainsFunc(result.Projections, superseded) {
			projections = append(projections, t.Projection)
		}
	}
	if projections == nil {
		return ""
	}
	return command + " --only " + cli.ShellWord(strings.Join(slices.Compact(projections), ","))
}
