// Package cli is what the commands share: flags, signals, errors, exit codes and
// terminal output.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
)

// version is set by scripts/package, through the linker.
var version string

// Version returns the version of this build.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return cmp.Or(info.Main.Version, "(devel)")
	}
	return version
}

// App is a command with the flags that all of them have.
type App struct {
	JSON    bool
	timeout time.Duration
	started bool
	bar     *progressbar.ProgressBar // while one is shown
	// Explain, if set, classifies the command's own errors.
	Explain func(error) *Failure
	// Failed, if set, is told of the error that ends the command.
	Failed func(error)
	// RebuildCommand and Database make the command lines that errors advise.
	RebuildCommand, Database string
	// TriedSkipping is what a dry run was told to skip, and a comma, since its advice must skip that too.
	TriedSkipping string
	name          string
}

// Timeout returns --timeout as replay.Options takes it.
func (a *App) Timeout() time.Duration {
	if a.timeout == 0 {
		return -1
	}
	return a.timeout
}

// Main runs a command, and exits with its code.
func (a *App) Main(root *cobra.Command) {
	tuneCollector()
	a.name = root.Name()
	a.RebuildCommand = cmp.Or(a.RebuildCommand, "rebuild-projections")
	root.SetFlagErrorFunc(explainFlag)
	root.Version = cmp.Or(root.Version, Version())
	root.SilenceErrors = true
	root.SilenceUsage = true
	root.SetVersionTemplate("{{.Name}} {{.Version}}\n")
	root.PersistentFlags().BoolVar(&a.JSON, "json", false, "write JSON, and errors as JSON on stderr")
	root.PersistentFlags().DurationVar(&a.timeout, "timeout", 30*time.Second, "how long to wait for a lock")
	root.PersistentPreRunE = func(*cobra.Command, []string) error {
		a.started = true
		if a.timeout < 0 {
			return Usage("--timeout cannot be negative")
		}
		return nil
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, func() {
		stop() // A second signal now ends the process at once.
		close(interrupted)
	})
	ran, err := root.ExecuteContextC(ctx)
	a.EndProgress()
	if err == nil {
		os.Exit(0)
	}
	if !a.started {
		a.JSON = a.JSON || slices.Contains(os.Args, "--json")
		err = Usage("%s", HidePasswords(err.Error()))
	}
	if ctx.Err() != nil && !errors.Is(err, ErrNo) {
		err = errors.Join(errInterrupted, err)
	}
	if a.Failed != nil {
		a.Failed(err)
	}
	os.Exit(a.report(ran, err))
}

func explainFlag(_ *cobra.Command, err error) error {
	if strings.HasPrefix(err.Error(), "unknown") || strings.HasPrefix(err.Error(), "bad flag syntax") {
		return fmt.Errorf("%w; if that is text or a path, put the flags first, and then -- before the operands", err)
	}
	return err
}

// tuneCollector spares a short run any garbage collection, by starting it at a heap of 16 MiB
// rather than 4. After that it collects seldom while the heap is small, and keeps a large one tight.
func tuneCollector() {
	if os.Getenv("GOGC") == "" {
		setCollector(400)
	}
}

// setCollector sets how far the heap may grow, and sets that again after the next collection.
func setCollector(percent int) {
	const headroom = 40 << 20
	debug.SetGCPercent(percent)
	runtime.AddCleanup(new([64]byte), func(struct{}) {
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(live)
		setCollector(int(min(max(100*headroom/(live[0].Value.Uint64()+1), 75), 400)))
	}, struct{}{})
}

// OneDatabase is the cobra.PositionalArgs of a command whose operand is a database.
func OneDatabase(_ *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("give one database, as a SQLite path or a postgres:// URL (got %d operands)", len(args))
	}
	return nil
}
