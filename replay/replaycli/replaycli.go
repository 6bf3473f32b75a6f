// Package replaycli is the two operator commands, for anyone's schema. A main
// function that calls [Rebuild] is that schema's rebuild-projections, and one that
// calls [Compare] is its replay-and-compare.
//
// Both read the process's arguments, handle its signals, and end it with the
// documented exit code, so they never return. Neither creates a database, but for
// the projections of a log that is elsewhere, and neither changes anything that it was not asked to. docs/reference/commands.md is their manual.
package replaycli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/cli"
	"github.com/refold/refold/replay"
)

// Options adapts the commands. The zero value suits a program that uses only SQLite.
type Options struct {
	// Backend opens postgres:// URLs. Pass postgres.Backend().
	Backend replay.Backend
	// Version is what --version prints. Empty is the main module's version.
	Version string
	// RebuildCommand is the name of your command that calls Rebuild, for the command
	// lines that reports and errors advise. Empty is this command's own name under Rebuild,
	// and rebuild-projections under Compare.
	RebuildCommand string
	// SideBySide is the default of --side-by-side. Set it if your program sets the option
	// of that name.
	SideBySide bool
	// SchemaFiles, if set, gives the commands --schema and --init, and the flags for external tables. Pass schemafile.Files{}.
	SchemaFiles SchemaFiles
}

// SchemaFiles reads and writes schema files, as the functions of package schemafile do.
type SchemaFiles interface {
	Load(path string) (replay.Schema, error)
	Init(ctx context.Context, target string, options replay.Options) (string, error)
}

// command is what the two have in common.
type command struct {
	cli.App
	options              Options
	schema               replay.Schema
	only                 []string
	schemaFile           string
	log, tables, against string // other databases
	worker               string
	memory               size
	quiet, progress      bool
	started              time.Time
	reports              []*reportFile // that have yet to be written
	metrics              metrics
}

func newCommand(schema replay.Schema, options Options) command {
	return command{App: cli.App{RebuildCommand: options.RebuildCommand}, options: options, schema: schema, started: time.Now()}
}

func (c *command) main(root *cobra.Command, tasks []task) {
	name := filepath.Base(os.Args[0])
	root.Use = name + " DB"
	if root.Args == nil {
		root.Args = cli.OneDatabase
	}
	root.Version = c.options.Version
	root.Example = strings.ReplaceAll(root.Example, "COMMAND", name)
	root.CompletionOptions.DisableDefaultCmd = true
	root.Flags().SortFlags = false
	c.setHelp(root, tasks)
	root.Flags().StringSliceVar(&c.only, "only", nil, "only these projections, or those of these tables, as `NAME,...`")
	root.Flags().BoolVar(&c.quiet, "quiet", false, "print a report only if something needs attention")
	root.Flags().BoolVar(&c.progress, "progress", false, "write lines of progress to stderr, in place of a bar")
	root.Flags().Var(&c.memory, "memory", "hold up to this `SIZE` of rows in memory, and the rest in temporary files (default 128MiB)")
	if c.options.SchemaFiles != nil {
		root.Flags().StringVar(&c.schemaFile, "schema", "", "use the log and the projections that a schema `FILE` declares")
	}
	if c.options.SchemaFiles != nil || c.schema.Log != (capability.Log{}) {
		root.Flags().StringVar(&c.log, "log", "", "read the log from this other `DB`, and never write there")
	}
	if c.options.Backend == nil {
		root.Long = strings.ReplaceAll(root.Long, " or a postgres:// URL", "")
	}
	c.Failed = func(err error) { _ = c.finishReports(err) }
	c.Main(root)
}

func (c *command) open(cmd *cobra.Command, target string, readOnly bool) (*replay.Store, error) {
	if cmd.Flags().Changed("only") && len(c.only) == 0 {
		return nil, cli.Usage("--only needs the name of a projection")
	}
	if err := c.loadSchema(cmd); err != nil {
		return nil, err
	}
	options := replay.Options{
		Backend:  c.options.Backend,
		ReadOnly: readOnly,
		Create:   replay.CreateNever,
		OnStale:  replay.LeaveStale,
		Timeout:  c.Timeout(),

		MemoryBudget:  int64(c.memory),
		TablesTarget:  c.tables,
		AgainstTarget: c.against,
		Worker:        c.worker,
		// A report is about this build's own rows, wherever they are.
		SideBySide: c.options.SideBySide || readOnly,
	}
	if c.log != "" {
		options.LogTarget = c.log
		options.Create = replay.CreateAnywhere
	}
	following := cmd.Flags().Changed("follow")
	if following {
		options.Logger = c.WarningLogger()
	}
	if c.progress {
		options.OverallProgress = c.PhaseLines()
	} else if !c.quiet && !following {
		options.OverallProgress = c.PhaseBar()
	}
	store, err := replay.Open(cmd.Context(), target, c.schema, options)
	_, holdsSomethingElse := errors.AsType[backend.NoHistoryError](err)
	if holdsSomethingElse && c.options.SchemaFiles != nil && c.schemaFile == "" {
		const format = "for another program's log, give --schema FILE; %s --init prints a first one. Without one: %w"
		return nil, fmt.Errorf(format, cmp.Or(c.RebuildCommand, "rebuild-projections"), err)
	}
	return store, err
}

// loadSchema applies --schema and --log, also to the command lines that reports and errors advise.
func (c *command) loadSchema(cmd *cobra.Command) (err error) {
	for _, name := range []string{"schema", "log", "tables", "against", "worker"} {
		if flag := cmd.Flags().Lookup(name); flag != nil && flag.Changed && flag.Value.String() == "" {
			return cli.Usage("--%s needs a value", name)
		}
	}
	c.RebuildCommand += c.schemaFlags()
	if c.against != "" && c.schemaFile == "" {
		return c.inferSchema(cmd.Context(), cmd.Flags().Arg(0))
	}
	if c.schemaFile != "" {
		c.schema, err = c.options.SchemaFiles.Load(c.schemaFile)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return &cli.Failure{Exit: cli.ExitFailed, Code: "bad_schema", Message: err.Error()}
	}
	return err
}

// inferrer is a SchemaFiles that can do without a file, given two databases.
type inferrer interface {
	Infer(ctx context.Context, live, rebuilt string, options replay.Options) (replay.Schema, error)
}

func (c *command) inferSchema(ctx context.Context, live string) (err error) {
	files, canInfer := c.options.SchemaFiles.(inferrer)
	if !canInfer {
		return cli.Usage("--against needs --schema FILE in this command")
	}
	if c.log+c.tables != "" {
		return cli.Usage("--log and --tables need --schema FILE; with --against alone, give the database that has the tables")
	}
	c.schema, err = files.Infer(ctx, live, c.against, replay.Options{Backend: c.options.Backend, Timeout: c.Timeout()})
	return err
}

func (c *command) schemaFlags() (flags string) {
	if c.schemaFile != "" {
		flags += " --schema " + cli.ShellPath(c.schemaFile)
	}
	if c.log != "" {
		flags += " --log " + cli.ShellPath(cli.HidePasswords(c.log))
	}
	return flags
}
