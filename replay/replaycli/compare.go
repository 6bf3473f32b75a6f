package replaycli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/refold/refold/internal/cli"
	"github.com/refold/refold/replay"
)

type compare struct {
	command
	explain      explain
	maxDiffs     int
	junit, patch string
	reported     bool // the JUnit file has this run's outcome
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
	c.explain.addFlags(root.Flags())
	if options.LoadSchema != nil {
		root.Flags().StringVar(&c.patch, "patch", "", "write the SQL that would repair the external tables to `FILE`")
	}
	// A run that fails in any way must not leave an earlier run's report to be read as its own.
	c.Failed = func(err error) {
		if !c.reported {
			_ = c.report(replay.Comparison{}, err)
		}
	}
	c.main(root)
}

func (c *compare) run(cmd *cobra.Command, args []string) error {
	if c.maxDiffs < 0 {
		return cli.Usage("--max-diffs cannot be negative")
	}
	c.Database = args[0]
	if err := c.explain.checkFlags(cmd.Flags()); err != nil {
		return err
	}
	if cmd.Flags().Changed("explain") {
		return c.explain.run(&c.command, cmd, args[0])
	}
	if cmd.Flags().Changed("patch") && (c.patch == "" || c.isInput(c.patch)) {
		return cli.Usage("--patch needs the path of a file that is neither a database nor the schema")
	}
	// This stands if the process is killed. A device or a pipe takes only the real report.
	if info, err := os.Stat(c.junit); err != nil || info.Mode().IsRegular() {
		if err := c.report(replay.Comparison{}, errors.New("the comparison has not finished")); err != nil {
			return err
		}
	}
	result, err := c.compare(cmd, args[0])
	c.EndProgress()
	if err != nil {
		return err
	}
	junitErr := c.report(result, nil)
	c.reported = true
	repair := c.repair(result)
	if c.JSON {
		err = cli.WriteJSON(cli.Stdout, struct {
			replay.Comparison
			Repair string `json:"repair"`
		}{result, repair})
	} else {
		_, err = fmt.Fprint(cli.Stdout, describe(result, repair), c.describePatch())
	}
	if err := cmp.Or(err, junitErr); err != nil || result.Equal {
		return err
	}
	if len(result.Strays) > 0 {
		return c.inconsistentHistory(result.Strays)
	}
	return cli.ErrNo
}

func (c *compare) describePatch() string {
	if c.patch == "" {
		return ""
	}
	return "wrote " + cli.Line(c.patch) + "; review it, and run it on the database that holds the log\n"
}

func (c *compare) inconsistentHistory(strays []replay.Stray) error {
	var seqs []int64
	for _, stray := range strays {
		seqs = append(seqs, stray.Seq)
	}
	slices.Sort(seqs)
	message := "history has rows that belong to no record, or to a record of the wrong kind, so something else has written to it. " +
		"No rebuild removes them. Restore a backup, or skip their seqs, with any record that has one: " +
		c.RebuildLine("--skip", cli.Seqs(slices.Compact(seqs)))
	return &cli.Failure{Exit: cli.ExitFailed, Code: "inconsistent_history", Message: message}
}

func (c *compare) compare(cmd *cobra.Command, target string) (replay.Comparison, error) {
	store, err := c.open(cmd, target, true)
	if err != nil {
		return replay.Comparison{}, err
	}
	defer store.Close()
	c.Database = store.Name()
	options := replay.CompareOptions{Only: c.only, MaxDiffs: cmp.Or(c.maxDiffs, -1)}
	var patch bytes.Buffer
	if c.patch != "" {
		options.Patch = &patch
	}
	result, err := store.Compare(cmd.Context(), options)
	if err != nil || c.patch == "" {
		return result, err
	}
	return result, os.WriteFile(c.patch, patch.Bytes(), 0o666)
}

// isInput reports whether writing a path would destroy a database or the schema file.
func (c *compare) isInput(path string) bool {
	output, _ := os.Stat(path)
	schema, _ := os.Stat(c.schemaFile)
	return isDatabase(path, c.Database) || os.SameFile(output, schema)
}

// report writes the JUnit file, if one was asked for.
func (c *compare) report(result replay.Comparison, failure error) error {
	if c.junit == "" {
		return nil
	}
	if c.isInput(c.junit) {
		return cli.Usage("--junit would overwrite a database or the schema; give a new path")
	}
	return writeJUnit(c.junit, c.schema.Name, result, failure)
}

// isDatabase reports whether a path is the database, or any SQLite file or one beside it.
func isDatabase(path, database string) bool {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	for _, suffix := range []string{"", "-wal", "-shm", "-journal"} {
		if base, found := strings.CutSuffix(path, suffix); found && (base == filepath.Clean(database) || isSQLiteFile(base)) {
			return true
		}
	}
	return false
}

// isSQLiteFile is called with no database open, since closing a file drops the process's locks on it.
func isSQLiteFile(path string) bool {
	const magic = "SQLite format 3\x00"
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, len(magic))
	_, _ = io.ReadFull(file, start)
	return string(start) == magic
}

// repair returns the command that mends the store, or "" if there is none. It never
// suggests undoing a later build's work.
func (c *compare) repair(result replay.Comparison) string {
	command := c.RebuildCommand + " " + cli.ShellPath(c.Database)
	var projections []string
	for _, t := range result.Tables {
		if slices.ContainsFunc(t.Problems, func(p replay.Problem) bool { return p.Code == replay.CorruptTable }) {
			return command + " --into " + cli.ShellPath(cli.RescuePath(c.Database))
		}
		superseded := func(p replay.ProjectionStatus) bool { return p.Name == t.Projection && p.State == replay.Superseded }
		if !t.Equal() && !isExternal(t, result) && !slices.ContainsFunc(result.Projections, superseded) {
			projections = append(projections, t.Projection)
		}
	}
	if slices.ContainsFunc(result.Projections, isKept) {
		command += " --side-by-side"
	}
	if projections != nil {
		return command + " --only " + cli.ShellList(slices.Compact(projections))
	}
	if len(result.Problems) > 0 {
		return command + " --if-stale"
	}
	if c.patch == "" && slices.ContainsFunc(result.Tables, func(t replay.TableComparison) bool { return !t.Equal() && isExternal(t, result) }) {
		return filepath.Base(os.Args[0]) + c.schemaFlags() + " " + cli.ShellPath(c.Database) + " --patch repair.sql"
	}
	return ""
}

// isExternal reports whether another program maintains a table, which no projection then stores.
func isExternal(t replay.TableComparison, result replay.Comparison) bool {
	return !slices.ContainsFunc(result.Projections, func(p replay.ProjectionStatus) bool { return slices.Contains(p.Tables, t.Name) })
}
