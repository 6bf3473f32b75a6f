package replaycli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/refold/refold/internal/cli"
	"github.com/refold/refold/replay"
)

type rebuild struct {
	command
	request              replay.RebuildOptions
	status, follow, init bool
	drop                 []string
	into, source         string
	poison               poisonFlags
	restore              replay.RestoreOptions
	until                until
	copyOptions          replay.CopyOptions
}

// Rebuild runs rebuild-projections for a schema, and exits.
func Rebuild(schema replay.Schema, options Options) {
	r := &rebuild{command: newCommand(schema, options)}
	r.RebuildCommand = cmp.Or(r.RebuildCommand, filepath.Base(os.Args[0]))
	root := &cobra.Command{
		Long: "Rebuilds every projection from history in one transaction, then prints each table's rows.\n" +
			"DB is a SQLite path or a postgres:// URL.\n\n" +
			"Exit codes: 0 done, 1 out of date (--status), 2 could not do it, 3 locked, 130 interrupted.",
		Example: "  COMMAND app.db\n  COMMAND app.db --status\n  COMMAND app.db --if-stale --online\n" +
			"  COMMAND app.db --into monday.db --until-time 2026-03-02T00:00:00Z",
		RunE: r.run,
	}
	flags := root.Flags()
	flags.BoolVar(&r.request.IfStale, "if-stale", false, "only projections whose stamp, tables or position are out of date")
	flags.BoolVar(&r.status, "status", false, "write nothing; list each projection's state and why")
	flags.BoolVar(&r.request.DryRun, "dry-run", false, "replay and report, or list every bad record, then roll back")
	flags.BoolVar(&r.request.Online, "online", false, "build beside the live tables while writers go on, then switch")
	skip := &seqList{seqs: &r.request.Skip, ranges: &r.request.SkipRanges}
	unskip := &seqList{seqs: &r.request.Unskip, ranges: &r.request.UnskipRanges}
	flags.Var(skip, "skip", "leave the records `SEQ,FIRST-LAST,...` out of every replay")
	flags.Var(unskip, "unskip", "put the records `SEQ,FIRST-LAST,...` back")
	flags.StringSliceVar(&r.drop, "drop", nil, "remove the retired projections `NAME,...` and their tables, or forget subscriptions")
	r.poison.addFlags(flags)
	flags.StringVar(&r.into, "into", "", "leave DB alone; write its history and fresh projections to a new SQLite `FILE`")
	r.until.addFlags(flags, "--into")
	flags.StringVar(&r.restore.From, "restore", "", "check the SQLite copy `FILE`, and put it in place of DB, which is kept")
	flags.BoolVar(&r.restore.Force, "force", false, "with --restore: replace DB even if it holds another history")
	flags.BoolVar(&r.follow, "follow", false, "fold deferred projections and another program's appends, until interrupted")
	flags.BoolVar(&r.options.SideBySide, "side-by-side", options.SideBySide, "keep a copy of superseded tables, in which their build goes on")
	r.addMetrics(flags, "rebuild")
	if options.SchemaFiles != nil {
		flags.BoolVar(&r.init, "init", false, "write nothing; print a schema file for the event log in DB")
	}
	if _, takesSource := options.SchemaFiles.(sourceChooser); takesSource {
		flags.StringVar(&r.source, "source", "", "with --init: the `TABLE` or view that holds the log")
	}
	r.main(root, rebuildTasks)
}

// mode is one thing that the command can do: its flag, and the others that go with it.
type mode struct {
	flag     string
	with     []string
	readOnly bool
	run      func(context.Context, *replay.Store) error
}

// chooseMode returns the mode that the flags ask for, and refuses one that does not go with it.
func (r *rebuild) chooseMode(flags *pflag.FlagSet) (mode, error) {
	modes := []mode{
		{flag: "init", with: []string{"source"}},
		{flag: "restore", with: []string{"force"}},
		{flag: "status", with: []string{"only", "metrics"}, readOnly: true, run: r.showStatus},
		{flag: "into", with: []string{"until", "until-time", "metrics"}, readOnly: true, run: r.copy},
		{flag: "drop", run: r.dropRetired},
		{flag: "pass-over", with: []string{"records"}, run: r.passOver},
		{flag: "retry", with: []string{"records"}, run: r.retry},
		{flag: "follow", with: []string{"online", "if-stale", "metrics"}, run: r.keepUp},
		{with: []string{"only", "if-stale", "dry-run", "online", "skip", "unskip", "metrics"}, run: r.rebuild},
	}
	given := func(f *pflag.Flag) bool { return f != nil && f.Changed && f.Value.String() != "false" }
	m := modes[slices.IndexFunc(modes, func(m mode) bool { return m.flag == "" || given(flags.Lookup(m.flag)) })]
	var err error
	flags.Visit(func(f *pflag.Flag) {
		switch {
		case f.Value.String() == "" || f.Value.String() == "[]":
			err = cli.Usage("--%s needs a value", f.Name)
		case m.flag != "init" && slices.Contains([]string{"schema", "side-by-side"}, f.Name):
		case !given(f) || slices.Contains(append(m.with, m.flag, "json", "timeout", "log", "quiet", "progress", "memory"), f.Name):
		case f.Name == "source":
			err = cli.Usage("--source needs --init")
		case f.Name == "records":
			err = cli.Usage("--records needs --pass-over NAME or --retry NAME")
		case f.Name == "force":
			err = cli.Usage("--force needs --restore FILE")
		case m.flag == "":
			err = cli.Usage("--%s needs --into FILE, since a database's own history is never cut", f.Name)
		default:
			err = cli.Usage("--%s does not go with --%s", f.Name, m.flag)
		}
	})
	return m, err
}

func (r *rebuild) run(cmd *cobra.Command, args []string) error {
	r.Database = args[0]
	m, err := r.chooseMode(cmd.Flags())
	if err != nil {
		return err
	}
	r.metrics.mode = cmp.Or(m.flag, "rebuild")
	if r.request.DryRun {
		r.metrics.mode = "dry-run"
	}
	if err := r.startReports(); err != nil {
		return err
	}
	if r.init {
		return r.printSchemaFile(cmd.Context(), cmp.Or(r.log, args[0]))
	}
	if m.flag == "restore" {
		return r.runRestore(cmd)
	}
	if skip := cmd.Flags().Lookup("skip"); skip.Changed {
		r.TriedSkipping = strings.ReplaceAll(skip.Value.String(), " ", "") + ","
	}
	if r.until.seq < 0 {
		return cli.Usage("--until cannot be negative")
	}
	r.copyOptions.Until, r.copyOptions.UntilTime, err = r.until.read(cmd.Flags())
	if err != nil {
		return err
	}
	target := args[0]
	// With --log, opening would make the file. A dry run makes one elsewhere.
	if _, err := os.Stat(target); r.request.DryRun && r.log != "" && errors.Is(err, fs.ErrNotExist) && !strings.Contains(target, "://") {
		folder, err := os.MkdirTemp("", "refold")
		if err != nil {
			return err
		}
		defer os.RemoveAll(folder)
		target = filepath.Join(folder, "dry-run.db")
	}
	store, err := r.open(cmd, target, m.readOnly)
	if err != nil {
		return err
	}
	defer store.Close()
	return m.run(cmd.Context(), store)
}

// sourceChooser is a SchemaFiles that can be told the log's table.
type sourceChooser interface {
	InitFrom(ctx context.Context, target, table string, options replay.Options) (string, error)
}

func (r *rebuild) firstSchemaFile(ctx context.Context, target string) (string, error) {
	options := replay.Options{Backend: r.options.Backend, Timeout: r.Timeout()}
	if chooser, takesSource := r.options.SchemaFiles.(sourceChooser); takesSource && r.source != "" {
		return chooser.InitFrom(ctx, target, r.source, options)
	}
	return r.options.SchemaFiles.Init(ctx, target, options)
}

func (r *rebuild) printSchemaFile(ctx context.Context, target string) error {
	text, err := r.firstSchemaFile(ctx, target)
	if err != nil {
		return err
	}
	if r.JSON {
		return cli.WriteJSON(cli.Stdout, map[string]string{"schema": text})
	}
	_, err = fmt.Fprint(cli.Stdout, text)
	return err
}

func (r *rebuild) rebuild(ctx context.Context, store *replay.Store) error {
	r.request.Only = r.only
	r.request.FindBadRecords = r.request.DryRun
	return r.show(store.Rebuild(ctx, r.request))
}

func (r *rebuild) copy(ctx context.Context, store *replay.Store) error {
	return r.show(store.Copy(ctx, r.into, r.copyOptions))
}

func (r *rebuild) dropRetired(ctx context.Context, store *replay.Store) error {
	if err := store.Drop(ctx, r.drop...); err != nil {
		return err
	}
	r.PrintCommitted("the projections were dropped", nil, func() error {
		if r.quiet {
			return nil
		}
		if r.JSON {
			return cli.WriteJSON(cli.Stdout, map[string][]string{"dropped": r.drop})
		}
		_, err := fmt.Fprintln(cli.Stdout, "dropped", cli.Line(strings.Join(r.drop, ", ")))
		return err
	})
	return nil
}

func (r *rebuild) show(report replay.Report, err error) error {
	r.EndProgress()
	if err != nil {
		return err
	}
	r.metrics.addRebuild(report)
	reportErr := r.finishReports(nil)
	if r.request.DryRun {
		return cmp.Or(r.printReport(report), reportErr)
	}
	stands := fmt.Sprintf("the rebuild through record %d was committed, and stands", report.Head)
	r.PrintCommitted(stands, map[string]any{"head": report.Head}, func() error { return cmp.Or(r.printReport(report), reportErr) })
	return nil
}

func (r *rebuild) printReport(report replay.Report) error {
	if r.quiet && len(report.UnknownKinds)+len(report.Warnings)+len(report.Orphans) == 0 {
		return nil
	}
	if r.JSON {
		return cli.WriteJSON(cli.Stdout, struct {
			replay.Report
			runFacts
		}{report, r.facts().runFacts})
	}
	out := cli.NewTable(cli.Stdout)
	for _, warning := range warnings(report.UnknownKinds, report.Warnings) {
		out.Row("warning: " + warning)
	}
	if len(report.Tables) == 0 && r.into == "" {
		if len(report.Warnings) == 0 {
			out.Row("nothing to rebuild: the projections are current")
		} else {
			out.Row("nothing was rebuilt")
		}
		return out.Flush()
	}
	out.Row("TABLE", "PROJECTION", "ROWS")
	for _, t := range report.Tables {
		out.Row(t.Name, t.Projection, cli.Number(t.Rows))
	}
	out.Row(fmt.Sprintf("rebuilt %s from their %s, through seq %d, in %.2f s",
		cli.Count(int64(len(report.Tables)), "table"), cli.Count(report.Records, "record"), report.Head, report.Seconds))
	for _, line := range describeChanges(report) {
		out.Row(line)
	}
	for _, o := range report.Orphans {
		out.Row(fmt.Sprintf("orphaned: %s of %s, whose foreign key into %s now leads nowhere", cli.Count(o.Rows, "row"), o.Table, o.Parent))
	}
	if report.WALKept {
		out.Row("a reader kept the write-ahead log from being truncated; it is used again once that reader ends")
	}
	if r.into != "" {
		out.Row("wrote " + r.into)
	} else if r.request.DryRun {
		out.Row("dry run: rolled back, so nothing has changed")
	}
	return out.Flush()
}

// describeChanges words what was written to the tables that were not written whole.
func describeChanges(report replay.Report) []string {
	var lines []string
	for _, c := range report.Changes {
		if c.Added+c.Removed+c.Changed > 0 {
			const format = "in %s: %s added, %s removed, %s changed"
			lines = append(lines, fmt.Sprintf(format, c.Name, cli.Count(c.Added, "row"), cli.Number(c.Removed), cli.Number(c.Changed)))
		}
	}
	if same := len(report.Changes) - len(lines); same > 0 {
		lines = append(lines, fmt.Sprintf("no row differed in %s", cli.Count(int64(same), "table")))
	}
	return lines
}
