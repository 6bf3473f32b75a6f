package replaycli

import (
	"cmp"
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
		switch {
		case differs(t):
			mark = cli.Red.Paint("DIFFERS")
		case !t.Equal():
			mark = cli.Red.Paint("LAGS   ")
		case onlyDiffering:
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

func differences(t replay.TableComparison) int64 { return t.Missing + t.Extra + t.Changed }

// differs reports whether anything but its lag is wrong with a table.
func differs(t replay.TableComparison) bool {
	return differences(t) > 0 || slices.ContainsFunc(t.Problems, func(p replay.Problem) bool { return p.Code != replay.Lagging })
}

func hasDoubtfulCheckpoint(t replay.TableComparison) bool {
	return t.Checkpoint != nil && (t.Checkpoint.State == replay.CheckpointMissing || t.Checkpoint.State == replay.CheckpointPastHead)
}

func verdict(result replay.Comparison) string {
	var differing, unequal int64
	for _, t := range result.Tables {
		differing += oneIf(differs(t))
		unequal += oneIf(!t.Equal())
	}
	compared := describeExpectation(result)
	if len(result.Tables) == 0 {
		return "the schema has no table to compare with " + compared
	}
	if differing == 0 && unequal > 0 {
		return fmt.Sprintf("%d of %s lagged too far, though every table matches %s", unequal, cli.Count(int64(len(result.Tables)), "table"), compared)
	}
	if differing == 0 && areAllFrom(replay.SourceCopy, result) {
		return cli.Count(int64(len(result.Tables)), "table") + " matched " + compared // There may be others, which the notes name.
	}
	if differing == 0 {
		return "every table matches " + compared
	}
	return fmt.Sprintf("%d of %s did not match %s", differing, cli.Count(int64(len(result.Tables)), "table"), compared)
}

// describeExpectation says what the tables were compared with.
func describeExpectation(result replay.Comparison) string {
	source, extent := "a replay", " of "+cli.Count(result.Records, "record")
	if areAllFrom(replay.SourceQuery, result) {
		source, extent = "a query", " of the log"
	}
	switch behind := describeBehind(result); {
	case areAllFrom(replay.SourceCopy, result):
		return "the copy"
	case behind != "":
		return source + ", as far as each has got; " + behind
	}
	return fmt.Sprintf("%s%s, through seq %d", source, extent, result.Head)
}

func areAllFrom(source replay.Source, result replay.Comparison) bool {
	return len(result.Tables) > 0 && !slices.ContainsFunc(result.Tables, func(t replay.TableComparison) bool { return t.Source != source })
}

// hasPosition reports whether there is anything to say of the place in history at which a table was compared.
func hasPosition(t replay.TableComparison) bool {
	return t.Checkpoint != nil && (t.Checkpoint.State != replay.CheckpointUndeclared || t.Source != replay.SourceCopy)
}

// describeBehind names the external table that is furthest behind the head, or is "" if none is.
func describeBehind(result replay.Comparison) string {
	behind := slices.DeleteFunc(slices.Clone(result.Tables), func(t replay.TableComparison) bool { return t.Checkpoint == nil || t.Checkpoint.Lag == 0 })
	if len(behind) == 0 {
		return ""
	}
	last := slices.MaxFunc(behind, func(a, b replay.TableComparison) int { return cmp.Compare(a.Checkpoint.Lag, b.Checkpoint.Lag) })
	return fmt.Sprintf("%s is %s behind the head, seq %d", last.Name, cli.Count(last.Checkpoint.Lag, "record"), result.Head)
}

func summary(t replay.TableComparison) string {
	text := cli.Count(t.Rows, "row")
	if differences(t) > 0 {
		text += fmt.Sprintf(": %s missing, %s extra, %s changed", cli.Number(t.Missing), cli.Number(t.Extra), cli.Number(t.Changed))
	}
	if hasPosition(t) {
		text += "; " + describeCheckpoint(t.Checkpoint)
	}
	return text
}

func describeCheckpoint(c *replay.Checkpoint) string {
	switch {
	case c.State == replay.CheckpointUndeclared:
		return "compared at the head"
	case c.State == replay.CheckpointMissing:
		return "checkpoint missing, " + cli.Count(c.Lag, "record") + " behind"
	case c.State == replay.CheckpointPastHead:
		return fmt.Sprintf("checkpoint %d, past the head", c.Seq)
	case c.Lag == 0:
		return fmt.Sprintf("checkpoint %d, at the head", c.Seq)
	}
	return fmt.Sprintf("checkpoint %d, %s behind", c.Seq, cli.Count(c.Lag, "record"))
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
	return append(lines, describeOutlook(t)...)
}

// describeOutlook says what can be done about an external table's differences.
func describeOutlook(t replay.TableComparison) (lines []string) {
	if t.PerhapsAhead > 0 {
		lines = append(lines, cli.Count(t.PerhapsAhead, "row")+" may only be ahead of the checkpoint; compare again once the program has caught up")
	}
	if t.Patch == nil {
		return lines
	}
	for _, left := range t.Patch.Reasons {
		lines = append(lines, "not patched: "+left.Key.String()+": "+cli.Line(left.Reason))
	}
	if more := t.Patch.Left - int64(len(t.Patch.Reasons)); more > 0 {
		lines = append(lines, "the patch names "+cli.Count(more, "more row")+" that it leaves alone")
	}
	if len(t.Patch.Triggers) > 0 {
		const format = "the patch fires the triggers %s; it lets them change other rows only if --accept-triggers names them all"
		lines = append(lines, fmt.Sprintf(format, cli.Line(strings.Join(t.Patch.Triggers, ", "))))
	}
	return lines
}

func describeProblem(p replay.Problem) string {
	return strings.ReplaceAll(string(p.Code), "_", " ") + ": " + cli.Line(p.Detail)
}

func describeUnshown(t replay.TableComparison) string {
	more := differences(t) - int64(len(t.Diffs))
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
	if len(damage.Paths) > 0 {
		lines = append(lines, "by path: "+describePaths(damage.Paths))
	}
	return lines
}

// describePaths gives the commonest first.
func describePaths(rows map[string]int64) string {
	const most = 10
	paths := slices.SortedFunc(maps.Keys(rows), func(a, b string) int { return cmp.Or(cmp.Compare(rows[b], rows[a]), cmp.Compare(a, b)) })
	var counts []string
	for _, path := range paths[:min(len(paths), most)] {
		counts = append(counts, cli.Line(path)+" in "+cli.Count(rows[path], "row"))
	}
	if len(paths) > most {
		counts = append(counts, "and others, which --json gives")
	}
	return strings.Join(counts, ", ")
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
