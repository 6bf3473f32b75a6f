package replaycli

import (
	"bytes"
	_ "embed" // for the page's template
	"fmt"
	"html/template"
	"maps"
	"slices"

	"github.com/refold/refold/internal/cli"
	"github.com/refold/refold/internal/document"
	"github.com/refold/refold/replay"
)

//go:embed page.html
var pageTemplate string

// page is what the template of --html shows.
type page struct {
	Facts   timedFacts
	Schema  string
	Only    []string
	Failure error
	Result  replay.Comparison
	Repair  string
}

func (c *compare) renderPage(failure error) ([]byte, error) {
	layout, err := template.New("page").Funcs(template.FuncMap{
		"line": cli.Line, "verdict": verdict, "summary": summary, "notes": notes, "faults": historyFaults,
		"problem": describeProblem, "damage": describeDamage, "unshown": describeUnshown, "bars": bars, "unfolded": unfolded,
		"storedCells":   storedCells,
		"expectedCells": expectedCells, "differs": differs, "outlook": describeOutlook, "blame": describeBlame,
	}).Parse(pageTemplate)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	shown := page{Facts: c.facts(), Schema: c.schema.Name, Only: c.only, Failure: failure, Result: c.result, Repair: c.repair(c.result)}
	err = layout.Execute(&text, shown)
	return text.Bytes(), err
}

// IsPreview reports whether every table that differs was made by other code, as before an upgrade.
func (p page) IsPreview() bool {
	for _, t := range p.Result.Tables {
		isStale := func(s replay.ProjectionStatus) bool { return s.Name == t.Projection && s.State == replay.Stale }
		if !t.Equal() && !slices.ContainsFunc(p.Result.Projections, isStale) {
			return false
		}
	}
	return true
}

// HasDrift reports whether anything but lag is wrong with a table.
func (p page) HasDrift() bool { return slices.ContainsFunc(p.Result.Tables, differs) }

// Standard names what the tables were compared with.
func (p page) Standard() string {
	if areAllFrom(replay.SourceCopy, p.Result) {
		return "the copy"
	}
	return "history"
}

// HasStrips reports whether any record was read, so that differences can be placed in history.
func (p page) HasStrips() bool { return p.Result.Records > 0 }

// IsBehind reports whether an external table is not known to be at the head.
func (p page) IsBehind() bool {
	return describeBehind(p.Result) != "" || slices.ContainsFunc(p.Result.Tables, hasDoubtfulCheckpoint)
}

// bar is one part of history in a table's strip. Its sizes are percentages.
type bar struct {
	Left, Width, Top, Height float64
	Title                    string
}

// bars returns the parts of history that have differences.
func bars(damage *replay.Damage, result replay.Comparison) []bar {
	if damage == nil {
		return nil
	}
	const leastHeight = 25 // One row must show beside thousands.
	parts, most := float64(len(damage.Spread)), float64(slices.Max(damage.Spread))
	seqs := float64(result.Head) - float64(result.Start) + 1
	var all []bar
	for i, count := range damage.Spread {
		if count == 0 {
			continue
		}
		height := leastHeight + (100-leastHeight)*float64(count)/most
		title := fmt.Sprintf("%s, near record %.0f", cli.Count(count, "row"), float64(result.Start)+seqs*float64(i)/parts)
		all = append(all, bar{Left: 100 * float64(i) / parts, Width: 100 / parts, Top: 100 - height, Height: height, Title: title})
	}
	return all
}

// unfolded returns the part of history after a checkpoint, or nil if there is none.
func unfolded(checkpoint *replay.Checkpoint, result replay.Comparison) *bar {
	if checkpoint == nil || checkpoint.Lag == 0 {
		return nil
	}
	width := min(100, 100*(float64(result.Head)-float64(checkpoint.Seq))/(float64(result.Head)-float64(result.Start)+1))
	return &bar{Left: 100 - width, Width: width, Title: describeCheckpoint(checkpoint)}
}

// cell is one column of a row on the page.
type cell struct {
	Column, Value string
	Differs       bool
}

func storedCells(d replay.Diff) []cell {
	return cells(d, d.Stored, func(stored, _ string) string { return stored })
}

func expectedCells(d replay.Diff) []cell {
	return cells(d, d.Expected, func(_, expected string) string { return expected })
}

// cells returns the columns of one side of a difference, with a document's paths in place of its column.
// It leaves out the key, unless that is all there is.
func cells(d replay.Diff, row replay.Row, side func(stored, expected string) string) []cell {
	if len(row) > len(d.Key) {
		row = row[len(d.Key):]
	}
	var all []cell
	for _, c := range row {
		earlier := len(all)
		for _, p := range d.Paths {
			if document.IsInside(p.Path, c.Column) {
				all = append(all, cell{Column: cli.Line(p.Path), Value: side(document.ShowBoth(string(p.Stored), string(p.Expected))), Differs: true})
			}
		}
		if len(all) == earlier {
			all = append(all, cell{Column: cli.Line(c.Column), Value: row.Show(c.Column, d.TimeColumns), Differs: slices.Contains(d.Columns, c.Column)})
		}
	}
	return all
}

// describeBlame names the places of a row that an earlier record than its last one changed last.
func describeBlame(d replay.Diff) (lines []string) {
	for _, place := range slices.Sorted(maps.Keys(d.Blame)) {
		if d.Blame[place] != d.Seq {
			lines = append(lines, fmt.Sprintf("%s: %d", cli.Line(place), d.Blame[place]))
		}
	}
	return lines
}
