package replaycli

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/refold/refold/internal/cli"
	"github.com/refold/refold/replay"
)

// describe renders a comparison for people.
func describe(result replay.Comparison, repair string, onlyDiffering bool) string {
	var b strings.Builder
	width := 0
	for _, t := range result.Tables {
		width = max(width, len(t.Name))
	}
	for _, t := range result.Tables {
		mark := cli.Green.Paint("ok     ")
		if !t.Equal() {
			mark = cli.Red.Paint("DIFFERS")
		} else if onlyDiffering {
			continue
		}
		fmt.Fprintf(&b, "%s  %-*s  %s\n", mark, width, t.Name, summary(t))
		for _, line := range details(t) {
			b.WriteString("           " + line + "\n")
		}
	}
	for _, note := range notes(result) {
		b.WriteString(cli.Yellow.Paint("note") + "     " + cli.Line(note) + "\n")
	}
	for _, fault := range historyFaults(result) {
		b.WriteString(cli.Red.Paint("HISTORY") + "  " + fault + "\n")
	}
	b.WriteString(verdict(result) + "\n")
	if repair != "" {
		b.WriteString("to repair: " + repair + "\n")
	}
	return b.String()
}

func verdict(result replay.Comparison) string {
	differing := len(slices.DeleteFunc(slices.Clone(result.Tables), replay.TableComparison.Equal))
	compared := fmt.Sprintf("a replay of %s, through seq %d", cli.Count(result.Records, "record"), result.Head)
	if len(result.Tables) == 0 {
		return "the schema has no table to compare with " + compared
	}
	if differing == 0 {
		return "every table matches " + compared
	}
	return fmt.Sprintf("%d of %s did not match %s", differing, cli.Count(int64(len(result.Tables)), "table"), compared)
}

func summary(t replay.TableComparison) string {
	if t.Missing+t.Extra+t.Changed == 0 {
		return cli.Count(t.Rows, "row")
	}
	return fmt.Sprintf("%s: %s missing, %s extra, %s changed",
		cli.Count(t.Rows, "row"), cli.Number(t.Missing), cli.Number(t.Extra), cli.Number(t.Changed))
}

func details(t replay.TableComparison) (lines []string) {
	for _, p := range t.Problems {
		lines = append(lines, describeProblem(p))
	}
	lines = append(lines, describeDamage(t.Damage)...)
	for _, d := range t.Diffs {
		lines = append(lines, d.String())
	}
	if more := describeUnshown(t); more != "" {
		lines = append(lines, more)
	}
	return lines
}

func describeProblem(p replay.Problem) string {
	return strings.ReplaceAll(string(p.Code), "_", " ") + ": " + cli.Line(p.Detail)
}

func describeUnshown(t replay.TableComparison) string {
	more := t.Missing + t.Extra + t.Changed - int64(len(t.Diffs))
	if more == 0 {
		return ""
	}
	return fmt.Sprintf("and %s more; --max-diffs shows them", cli.Number(more))
}

// describeDamage says where a table's differences fall.
func describeDamage(damage *replay.Damage) (lines []string) {
	if damage == nil {
		return nil
	}
	if first, last := damage.First, damage.Last; first != nil {
		span := fmt.Sprintf("record %d%s", first.Seq, describeTime(first.At))
		if last.Seq != first.Seq {
			span = fmt.Sprintf("from %s to record %d%s", span, last.Seq, describeTime(last.At))
		}
		lines = append(lines, "in history: "+span)
	}
	var counts []string
	for _, column := range slices.Sorted(maps.Keys(damage.Columns)) {
		counts = append(counts, cli.Line(column)+" in "+cli.Count(damage.Columns[column], "row"))
	}
	if counts != nil {
		lines = append(lines, "by column: "+strings.Join(counts, ", "))
	}
	return lines
}

func notes(result replay.Comparison) (lines []string) {
	for _, p := range result.Projections {
		meaning := "A rebuild would change just the rows reported."
		switch p.State {
		case replay.Current:
			continue
		case replay.Behind:
			meaning = "It was compared at its own position."
		case replay.Superseded:
			meaning = "Compare with that build; a rebuild with this one would undo its changes."
		}
		lines = append(lines, fmt.Sprintf("projection %s is %s: %s. %s", p.Name, p.State, p.Reason, meaning))
	}
	if len(result.Skipped) > 0 {
		lines = append(lines, "the replay passed over skipped records: "+cli.BriefSeqs(result.Skipped))
	}
	return append(lines, warnings(result.UnknownKinds, result.Warnings)...)
}

func warnings(unknown []replay.KindCount, others []string) []string {
	var lines []string
	for _, k := range unknown {
		const format = "this build does not declare the kind %q, and passes over its %s"
		lines = append(lines, fmt.Sprintf(format, k.Kind, cli.Count(k.Records, "record")))
	}
	return append(lines, others...)
}

// historyFaults lists what is wrong with history itself.
func historyFaults(result replay.Comparison) []string {
	var lines []string
	for _, p := range result.Problems {
		lines = append(lines, p.Detail)
	}
	for _, s := range result.Strays {
		lines = append(lines, describeStray(s))
	}
	return lines
}

func describeStray(s replay.Stray) string {
	if s.Kind == "" {
		return fmt.Sprintf("%s has an orphaned row: there is no record %d", s.Table, s.Seq)
	}
	return fmt.Sprintf("%s has a surplus row: record %d is a %s, which does not carry it", s.Table, s.Seq, cli.Line(s.Kind))
}
