package replaycli

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/refold/refold/internal/cli"
	"github.com/refold/refold/replay"
)

type compare struct {
	command
	explain  explain
	helper   string
	maxDiffs int
	maxLag   int64
	patch    string
	accepted []string
	result   replay.Comparison // once there is one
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
		Args:    c.checkOperands,
		RunE:    c.run,
	}
	root.Flags().IntVar(&c.maxDiffs, "max-diffs", 20, "show `N` differences for each table; all are counted")
	root.Flags().Int64Var(&c.maxLag, "max-lag", 0, "exit 1 if a table is more than `N` records behind the head")
	c.addReport(root.Flags(), &reportFile{flag: "junit", render: c.renderJUnit}, "also write a JUnit report to `FILE`")
	c.addReport(root.Flags(), &reportFile{flag: "html", render: c.renderPage}, "also write the report to `FILE` as one web page")
	c.addMetrics(root.Flags(), "compare")
	c.explain.addFlags(root.Flags())
	if options.SchemaFiles != nil {
		root.Example = "  COMMAND live.db --against rebuilt.db\n  COMMAND app.db --schema audit.star --worker \"node worker.mjs\"\n" + root.Example
		root.Flags().StringVar(&c.against, "against", "", "replay nothing; compare the tables with those of a rebuilt copy, in this other `DB`")
		root.Flags().StringVar(&c.worker, "worker", "", "run this shell `COMMAND` for the projections that have worker = True")
		root.Flags().StringVar(&c.helper, "helper", "", "compare nothing; print the helper for a worker in a `LANGUAGE`: node or python")
		root.Flags().StringVar(&c.patch, "patch", "", "write the SQL that would repair the external tables to `FILE`")
		root.Flags().StringSliceVar(&c.accepted, "accept-triggers", nil, "with --patch: let these triggers change other rows, as `NAME,...`")
		root.Flags().StringVar(&c.tables, "tables", "", "read the external tables and their checkpoints from this other `DB`")
	}
	c.main(root, compareTasks)
}

func (c *compare) checkOperands(cmd *cobra.Command, args []string) error {
	if cmd.Flags().Changed("helper") {
		return nil
	}
	return cli.OneDatabase(cmd, args)
}

func (c *compare) run(cmd *cobra.Command, args []string) error {
	if cmd.Flags().Changed("helper") {
		return printHelper(c.helper, len(args)+cmd.Flags().NFlag()-1)
	}
	if c.against != "" && c.worker != "" {
		return cli.Usage("--against and --worker each give the expected rows; choose one")
	}
	if c.maxDiffs < 0 {
		return cli.Usage("--max-diffs cannot be negative")
	}
	if c.maxLag < 0 {
		return cli.Usage("--max-lag cannot be negative")
	}
	if len(c.accepted) > 0 && !cmd.Flags().Changed("patch") {
		return cli.Usage("--accept-triggers needs --patch FILE")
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
	if err := c.startReports(); err != nil {
		return err
	}
	result, err := c.compare(cmd, args[0])
	c.EndProgress()
	if err != nil {
		return err
	}
	c.result = result
	c.metrics.addComparison(result)
	reportErr := c.finishReports(nil)
	if err := cmp.Or(c.print(), reportErr); err != nil || result.Equal {
		return err
	}
	if len(result.Strays) > 0 {
		return c.inconsistentHistory(result.Strays)
	}
	return cli.ErrNo
}

func (c *compare) print() error {
	repair := c.repair(c.result)
	mayHaveMissed := slices.ContainsFunc(c.result.Tables, hasDoubtfulCheckpoint) || c.against != "" && len(c.result.Warnings) > 0
	if c.quiet && c.result.Equal && !mayHaveMissed {
		return nil
	}
	if c.JSON {
		return cli.WriteJSON(cli.Stdout, struct {
			replay.Comparison
			Repair string `json:"repair"`
			timedFacts
		}{c.result, repair, c.facts()})
	}
	_, err := fmt.Fprint(cli.Stdout, describe(c.result, repair, c.quiet), c.describePatch())
	return err
}

func (c *compare) describePatch() string {
	if c.patch == "" {
		return ""
	}
	var mended, left int64
	for _, t := range c.result.Tables {
		if t.Patch != nil {
			mended += t.Patch.Mended
			left += t.Patch.Left
		}
	}
	text := "wrote " + cli.Line(c.patch) + ", which mends " + cli.Count(mended, "row")
	if left > 0 {
		text += " and leaves " + cli.Number(left) + " alone"
	}
	if mended > 0 {
		text += "; review it, and run it on the database that holds the tables"
	}
	return text + "\n"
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
	options := replay.CompareOptions{Only: c.only, MaxDiffs: cmp.Or(c.maxDiffs, -1), AcceptTriggers: c.accepted}
	if cmd.Flags().Changed("max-lag") {
		options.MaxLag = &c.maxLag
	}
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
		if !t.Equal() && !t.External && !slices.ContainsFunc(result.Projections, superseded) {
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
	needsPatch := func(t replay.TableComparison) bool {
		return t.External && differences(t) > t.PerhapsAhead && !hasDoubtfulCheckpoint(t)
	}
	if c.patch == "" && slices.ContainsFunc(result.Tables, needsPatch) {
		return c.patchCommand()
	}
	return ""
}

func (c *compare) patchCommand() string {
	command := filepath.Base(os.Args[0]) + c.schemaFlags() + " " + cli.ShellPath(c.Database)
	if c.tables != "" {
		command += " --tables " + cli.ShellPath(cli.HidePasswords(c.tables))
	}
	if c.against != "" {
		command += " --against " + cli.ShellPath(cli.HidePasswords(c.against))
	}
	if c.worker != "" {
		command += " --worker " + cli.ShellWord(cli.HidePasswords(c.worker))
	}
	if len(c.only) > 0 {
		command += " --only " + cli.ShellList(c.only)
	}
	return command + " --patch repair.sql"
}
