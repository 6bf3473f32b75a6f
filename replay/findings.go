package replay

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/document"
	"github.com/refold/refold/internal/table"
	"github.com/refold/refold/replay/internal/catalog"
	"github.com/refold/refold/replay/internal/compare"
)

// This file words what a comparison finds as the public report.

// comparisonWriter writes one such report.
type comparisonWriter struct {
	session  *catalog.Session
	maxDiffs int
	maxLag   *int64
	result   Comparison
}

// begin starts the report with what needs no replay.
func (c *comparisonWriter) begin(session *catalog.Session, request compare.Request, databaseWarnings []string) error {
	c.session = session
	if err := session.Health().CheckUnfiltered(request.Projections); err != nil {
		return err
	}
	status, err := readStatus(session)
	if err != nil {
		return err
	}
	warnings, err := session.Health().Warnings(request.Folded())
	if err != nil {
		return err
	}
	lapsed, err := session.SkipList().Lapsed(nil)
	if err != nil {
		return err
	}
	warnings = slices.Concat(databaseWarnings, warnings, lapsed, session.Roster().OwnershipWarnings(request.Projections))
	c.result = Comparison{
		Head:         session.Head,
		Projections:  []ProjectionStatus{},
		Tables:       []TableComparison{},
		Strays:       []Stray{},
		Skipped:      status.Skipped,
		UnknownKinds: status.UnknownKinds,
		Problems:     status.Problems,
		Warnings:     append([]string{}, warnings...),
	}
	for _, p := range request.Projections {
		c.result.Projections = append(c.result.Projections, status.Projections[p.Index])
	}
	return nil
}

var sources = map[table.Supplier]Source{table.Worker: SourceWorker, table.Query: SourceQuery, table.Copy: SourceCopy}

// addTable reports a table's differences. History starts at the seq start.
func (c *comparisonWriter) addTable(t *compare.Table, start int64) error {
	result := TableComparison{Diffs: []Diff{}, Problems: []Problem{}, External: t.IsExternal()}
	result.TableReport = TableReport{Name: t.Shape.Name, Projection: t.Owner.Fold.Name, Rows: t.Diff.Rows()}
	result.Source = sources[t.Supplier]
	if declared := t.Owner.Supplier(); declared == table.Query || declared == table.Copy {
		result.Projection = "" // No author declared it.
	}
	if !t.IsExternal() {
		result.noteShape(t.Shape, c.session.Table(t.Shape.Name))
		if err := result.notePosition(c.session, t.Owner); err != nil {
			return err
		}
	}
	if err := c.noteLag(&result, t); err != nil {
		return err
	}
	err := t.Walk(c.session.Ctx, func(d *compare.Difference) {
		result.count(d)
		result.measure(d, start, c.result.Head)
		result.noteWrongType(t.Table, d.Stored)
	})
	if err != nil {
		return err
	}
	if corruption := t.Diff.Corruption(); corruption != nil {
		result.note(CorruptTable, corruption.Error())
	}
	c.result.Tables = append(c.result.Tables, result)
	return result.Damage.readTimes(c.session.History())
}

// noteLag gives an external table its checkpoint, and holds any table to the limit on lag.
func (c *comparisonWriter) noteLag(result *TableComparison, t *compare.Table) error {
	var doubt string
	if t.IsExternal() {
		found := t.Audited.Checkpoint
		result.Checkpoint = &Checkpoint{State: CheckpointState(found.State), Seq: publicSeq(found.Seq), Lag: found.Lag}
		doubt = found.Doubt()
	}
	if c.maxLag == nil {
		return nil
	}
	if doubt != "" {
		result.note(Lagging, doubt)
	}
	lag, err := c.session.History().CountAll(t.Stop, c.session.Head)
	if lag > *c.maxLag {
		result.note(Lagging, fmt.Sprintf("it is at seq %d, which is %d behind the head, and the limit is %d", publicSeq(t.Stop), lag, *c.maxLag))
	}
	return err
}

// conclude adds what the checks, the tracing and the patch found, and gives the verdict.
func (c *comparisonWriter) conclude(found compare.Result) {
	c.result.Records = found.Records
	c.result.Start = found.Start
	c.result.Warnings = append(c.result.Warnings, found.Warnings...)
	for _, stray := range found.Strays {
		c.result.Strays = append(c.result.Strays, Stray(stray))
	}
	c.result.Equal = len(found.Strays) == 0 && len(c.result.Problems) == 0
	for i := range c.result.Tables {
		t := &c.result.Tables[i]
		t.noteFaults(found.Tables[i].Faults)
		t.addDiffs(found.Tables[i])
		t.addPatch(found.Tables[i], c.maxDiffs)
		c.result.Equal = c.result.Equal && t.Equal()
	}
}

// note adds a problem, unless the table has one of that kind.
func (t *TableComparison) note(code ProblemCode, detail string) {
	if !slices.ContainsFunc(t.Problems, func(p Problem) bool { return p.Code == code }) {
		t.Problems = append(t.Problems, Problem{Code: code, Detail: detail})
	}
}

func (t *TableComparison) noteShape(declared *data.Shape, actual *backend.Table) {
	if actual == nil {
		t.note(MissingTable, "the table does not exist")
		return
	}
	if differences := actual.Differences(declared); len(differences) > 0 {
		t.note(ChangedShape, strings.Join(differences, "; "))
	}
	for _, index := range actual.MissingIndexes(declared) {
		t.note(MissingIndex, "there is no index on "+strings.Join(index, ", "))
	}
}

// notePosition notes a position that cannot be right. Other code's fingerprints are its own
// affair, so under another stamp only the seq is judged.
func (t *TableComparison) notePosition(session *catalog.Session, owner *catalog.Projection) error {
	if !session.Roster().IsBuilt(owner) {
		return nil
	}
	state, reason, err := session.Positions().Judge(owner)
	position, placed := session.Positions().Of(owner)
	if state == catalog.Stale && (session.Roster().HasSameStamp(owner) || !placed || position.Seq > session.Head) {
		t.note(BadPosition, reason)
	}
	return err
}

// noteWrongType notes a stored row that a typed read would fail on.
func (t *TableComparison) noteWrongType(declared *table.Table, stored []data.Value) {
	shape := declared.Shape
	if len(stored) != len(shape.Columns) {
		return
	}
	if err := declared.Codec.Check(stored); err != nil {
		key := data.PackAll(nil, stored[:shape.Keys])
		t.note(WrongType, "at "+shape.Describe(string(key))+", "+err.Error())
	}
}

func (t *TableComparison) noteFaults(faults []backend.Fault) {
	for _, fault := range faults {
		if fault.Pages {
			t.note(CorruptTable, fault.Detail)
		} else {
			t.note(CorruptIndex, fault.Detail)
		}
	}
}

func (t *TableComparison) count(d *compare.Difference) {
	switch {
	case d.Stored == nil:
		t.Missing++
	case d.Expected == nil:
		t.Extra++
	default:
		t.Changed++
	}
}

func (t *TableComparison) addDiffs(found *compare.Table) {
	t.PerhapsAhead = int64(len(found.Ahead))
	for _, d := range found.Shown {
		shown := publicDiff(d, found.Shape, found.Diff.StoredColumns())
		shown.PerhapsAhead = found.Ahead[d.Key]
		t.Diffs = append(t.Diffs, shown)
	}
}

func (t *TableComparison) addPatch(found *compare.Table, maxReasons int) {
	outcome := found.Patched
	if outcome == nil {
		return
	}
	t.Patch = &TablePatch{Mended: outcome.Mended, Left: int64(len(outcome.Left)), Reasons: []LeftRow{}, Triggers: append([]string{}, outcome.Triggers...)}
	for _, left := range outcome.Left[:min(len(outcome.Left), maxReasons)] {
		key := rowOf(found.Shape, found.Shape.Names(), data.UnpackAll(left.Key))
		t.Patch.Reasons = append(t.Patch.Reasons, LeftRow{Key: key, Reason: left.Reason})
	}
}

func publicDiff(d *compare.Difference, shape *data.Shape, storedColumns []string) Diff {
	names := shape.Names()
	return Diff{
		Key:      rowOf(shape, names, data.UnpackAll(d.Key)),
		Stored:   rowOf(shape, storedColumns, d.Stored),
		Expected: rowOf(shape, names, d.Expected),
		Columns:  append([]string{}, d.Changed...),
		Seq:      publicSeq(d.Origin.Seq),
		Untraced: !d.IsTraced(),
		Paths:    publicPaths(d.Inside),
		Blame:    d.Blame,

		TimeColumns: timeColumns(shape),
	}
}

func publicPaths(changes []document.Change) (paths []PathDiff) {
	for _, c := range changes {
		paths = append(paths, PathDiff{Path: c.Path.String(), Stored: rawJSON(c.Stored), Expected: rawJSON(c.Expected)})
	}
	return paths
}

func rawJSON(text string) json.RawMessage {
	if text == "" {
		return nil
	}
	return json.RawMessage(text)
}

func publicKindCounts(counts []catalog.KindCount) []KindCount {
	public := []KindCount{}
	for _, count := range counts {
		public = append(public, KindCount(count))
	}
	return public
}

func historyProblems(session *catalog.Session) []Problem {
	problems := []Problem{}
	for _, table := range session.Health().Unsealed() {
		problems = append(problems, Problem{Code: UnguardedHistory, Detail: table + " has lost the triggers that keep it append-only"})
	}
	return problems
}
