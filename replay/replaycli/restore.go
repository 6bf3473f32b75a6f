package replaycli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/refold/refold/internal/cli"
	"github.com/refold/refold/replay"
)

func (r *rebuild) runRestore(cmd *cobra.Command) error {
	if err := r.loadSchema(cmd); err != nil {
		return err
	}
	r.restore.Timeout = r.Timeout()
	report, err := replay.Restore(cmd.Context(), r.Database, r.schema, r.restore)
	if unusable, ok := errors.AsType[*replay.UnusableCopyError](err); ok {
		// The usual advice would be about the database, and it is the copy that is at fault.
		return &cli.Failure{Exit: cli.ExitFailed, Code: "unusable_copy", Message: unusable.Error()}
	}
	if err != nil {
		return err
	}
	r.PrintCommitted("the restore stands", map[string]any{"head": report.Head}, func() error { return r.printRestore(report) })
	return nil
}

func (r *rebuild) printRestore(report replay.RestoreReport) error {
	if r.quiet && len(report.Warnings) == 0 {
		return nil
	}
	if r.JSON {
		return cli.WriteJSON(cli.Stdout, struct {
			replay.RestoreReport
			timedFacts
		}{report, r.facts()})
	}
	var text strings.Builder
	fmt.Fprintf(&text, "restored %s from %s, through seq %d\n", cli.Line(r.Database), cli.Line(r.restore.From), report.Head)
	if report.Replaced != "" {
		fmt.Fprintf(&text, "kept what it replaced as %s\n", cli.Line(report.Replaced))
	}
	for _, warning := range report.Warnings {
		fmt.Fprintf(&text, "warning: %s\n", cli.Line(warning))
	}
	_, err := fmt.Fprint(cli.Stdout, text.String())
	return err
}
