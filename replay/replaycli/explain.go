package replaycli

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/refold/refold/internal/cli"
	"github.com/refold/refold/internal/document"
	"github.com/refold/refold/replay"
)

// explain is the flags that have replay-and-compare explain one row.
type explain struct {
	options replay.ExplainOptions
	until   until
}

func (e *explain) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&e.options.Table, "explain", "", "compare nothing; list the records that wrote one row of `TABLE`")
	flags.StringArrayVar(&e.options.Key, "key", nil, "with --explain: the `VALUE` of a key column; give one for each, in order")
	e.until.addFlags(flags, "--explain")
}

// checkFlags refuses a flag of an explanation in a comparison, and the reverse.
func (*explain) checkFlags(flags *pflag.FlagSet) error {
	others, refusal := []string{"key", "until", "until-time"}, "--%s needs --explain TABLE"
	if flags.Changed("explain") {
		others = []string{"only", "max-diffs", "max-lag", "junit", "html", "metrics", "patch", "quiet", "against"}
		refusal = "--%s does not go with --explain"
	}
	for _, name := range others {
		if flags.Changed(name) {
			return cli.Usage(refusal, name)
		}
	}
	return nil
}

func (e *explain) run(c *command, cmd *cobra.Command, target string) (err error) {
	e.options.Until, e.options.UntilTime, err = e.until.read(cmd.Flags())
	if err != nil {
		return err
	}
	store, err := c.open(cmd, target, true)
	if err != nil {
		return err
	}
	defer store.Close()
	result, err := store.Explain(cmd.Context(), e.options)
	c.EndProgress()
	if err != nil {
		return err
	}
	if c.JSON {
		return cli.WriteJSON(cli.Stdout, struct {
			replay.Explanation
			timedFacts
		}{result, c.facts()})
	}
	_, err = fmt.Fprint(cli.Stdout, describeExplanation(result))
	return err
}

func describeExplanation(e replay.Explanation) string {
	describeRow := func(row replay.Row) string {
		if row == nil {
			return "no row"
		}
		return row.Describe(e.TimeColumns)
	}
	var text strings.Builder
	for _, change := range e.Changes {
		fmt.Fprintf(&text, "record %d (%s)%s\n", change.Seq, cli.Line(change.Kind), describeTime(change.At))
		fmt.Fprintf(&text, "  before  %s\n  after   %s\n", describeRow(change.Before), describeRow(change.After))
		for _, p := range change.Paths {
			before, after := document.ShowBoth(string(p.Before), string(p.After))
			fmt.Fprintf(&text, "          %s was %s, and became %s\n", cli.Line(p.Path), before, after)
		}
	}
	if len(e.Changes) == 0 {
		fmt.Fprintf(&text, "no record up to then wrote %s\n", describeRow(e.Key))
	}
	if len(e.Problems) > 0 {
		fmt.Fprintf(&text, "the stored row cannot be read: %s\n", cli.Line(e.Problems[0].Detail))
	} else {
		fmt.Fprintf(&text, "stored, as of seq %d: %s\n", e.Position, describeRow(e.Stored))
	}
	if e.Difference != nil {
		fmt.Fprintf(&text, "the stored row is not what history gives, which is: %s\n", describeRow(e.Difference.Expected))
	}
	if e.Difference != nil && len(e.Difference.Columns) > 0 {
		fmt.Fprintf(&text, "  %s\n", e.Difference)
	}
	for _, warning := range e.Warnings {
		fmt.Fprintf(&text, "warning: %s\n", cli.Line(warning))
	}
	return text.String()
}

// describeTime returns " at TIME", or "" for a record of a log that has no times.
func describeTime(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return " at " + at.UTC().Format(time.RFC3339Nano)
}
