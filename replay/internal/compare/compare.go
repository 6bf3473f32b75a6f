// Package compare finds drift. It reads the stored tables beside the rows that their sources expect, and either
// diffs them all or explains one row. It writes nothing to the store.
package compare

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/pipeline"
	"github.com/refold/refold/internal/progress"
	"github.com/refold/refold/internal/table"
	"github.com/refold/refold/replay/internal/audit"
	"github.com/refold/refold/replay/internal/catalog"
	"github.com/refold/refold/replay/internal/diff"
	"github.com/refold/refold/replay/internal/patch"
	"github.com/refold/refold/replay/internal/rebuild"
	"github.com/refold/refold/replay/internal/worker"
)

// Request says what to compare.
type Request struct {
	rebuild.Settings
	// Projections are as the session places them.
	Projections, Audits []*catalog.Projection
	// Owners is a snapshot of the database that holds the external tables, or nil if that is the log's.
	Owners backend.Tx
	// Copy, unless it is nil, is a snapshot of the database that has the expected rows of every table.
	Copy                backend.Tx
	Worker              worker.Command
	MaxDiffs, MaxStrays int
	// Patch, unless it is nil, is given the SQL that repairs the external tables, under the Warnings.
	Patch            io.Writer
	AcceptedTriggers []string
	Warnings         []string
	// Report is called for each table in turn, once the replay is done. It must walk the table.
	Report func(t *Table, start int64) error
}

// Result is what a comparison found, beside the differences.
type Result struct {
	// Records is how many were read, and Start the seq of the first.
	Records, Start int64
	Tables         []*Table
	Strays         []history.Stray
	// Warnings has those about the external tables.
	Warnings []string
}

// comparer makes one comparison: a pass, then a diff of each table, and beside them a
// check of the tables' pages.
type comparer struct {
	Request
	session *catalog.Session
	meter   *progress.Meter
	result  Result
	// lastRecord is that of the handlers' replay, or nil if there was none.
	lastRecord *history.Current
}

// Run compares in a snapshot.
func Run(session *catalog.Session, request Request) (Result, error) {
	c := &comparer{Request: request, session: session, meter: progress.New(request.OverallProgress)}
	defer c.close()
	if err := c.findTables(); err != nil {
		return Result{}, err
	}
	checking, stopChecking := context.WithCancel(session.Ctx)
	defer stopChecking()
	// Damage to pages is no matter of timing, so the check need not share the snapshot.
	check := func() error { return session.WithReadConn(checking, c.checkPages) }
	checkErr, err := pipeline.Beside(check, func() error {
		err := c.replayAndDiff()
		if err != nil {
			stopChecking()
		}
		c.meter.Begin("checking pages", 1)
		return err
	})
	return c.result, cmp.Or(err, checkErr)
}

func (c *comparer) close() {
	for _, t := range c.result.Tables {
		t.Diff.Close()
	}
}

// findTables takes each projection's tables at its own position, so that lag is not drift.
func (c *comparer) findTables() error {
	for _, p := range catalog.Parts(c.Projections...) {
		stop := c.session.Head
		if position, placed := c.session.Positions().Of(p); placed {
			stop = min(stop, position.After())
		}
		for _, t := range p.Fold.Tables {
			c.addTable(&Table{Table: t, Owner: p, Stop: stop}, c.session.Table(t.Shape.Name))
		}
	}
	return c.findExternalTables()
}

// findExternalTables warns of those that cannot be compared, and fails if that leaves nothing to do.
func (c *comparer) findExternalTables() error {
	omitted := map[string][]string{} // by the reason
	for _, p := range c.Audits {
		for _, t := range p.Fold.Tables {
			if reason := c.whyIncomparable(t); reason != "" {
				omitted[reason] = append(omitted[reason], t.Shape.Name)
			} else if err := c.addExternal(p, t); err != nil {
				return err
			}
		}
	}
	var omissions []string
	for _, reason := range slices.Sorted(maps.Keys(omitted)) {
		omissions = append(omissions, "not compared, since "+reason+": "+strings.Join(omitted[reason], ", "))
	}
	if len(c.result.Tables) == 0 && omissions != nil {
		return backend.Incompatible("no table can be compared. These are %s", strings.Join(omissions, ". These are "))
	}
	c.result.Warnings = append(c.result.Warnings, omissions...)
	return nil
}

func (c *comparer) whyIncomparable(t *table.Table) string {
	if t.External.Supplier == table.Copy && c.Copy == nil {
		return "no projection, expect or --against says what rows to expect"
	}
	return t.External.Incomparable
}

func (c *comparer) addExternal(owner *catalog.Projection, declared *table.Table) error {
	audited, err := audit.Open(cmp.Or(c.Owners, c.session.Log), declared, c.session.History(), c.session.Head)
	if err != nil {
		return err
	}
	t := &Table{Table: declared, Owner: owner, Stop: audited.Checkpoint.Through, Audited: audited, Supplier: c.supplierOf(owner)}
	c.addTable(t, audited.Source)
	c.distrust(t, audited.Checkpoint.Doubt())
	c.warn(t, audited.Caveat)
	return nil
}

// distrust says why a table's expected rows may not be the ones that it should have now, unless the doubt
// is empty. A patch then leaves it alone.
func (c *comparer) distrust(t *Table, doubt string) {
	c.warn(t, doubt)
	t.doubt = cmp.Or(t.doubt, doubt)
}

func (c *comparer) warn(t *Table, warning string) {
	if warning != "" {
		c.result.Warnings = append(c.result.Warnings, "the external table "+t.Shape.Name+": "+warning)
	}
}

func (c *comparer) addTable(t *Table, actual *backend.Table) {
	t.Diff = diff.NewTable(t.Shape, actual, t.Stop)
	t.maxShown = c.MaxDiffs
	if t.IsExternal() && (c.Patch != nil || t.Stop < c.session.Head) {
		t.wrong = map[string]string{}
		t.Ahead = map[string]bool{}
	}
	c.result.Tables = append(c.result.Tables, t)
}

func (c *comparer) checkPages(reader *catalog.Session) (err error) {
	for _, t := range c.result.Tables {
		if t.IsExternal() || reader.Table(t.Shape.Name) == nil {
			continue
		}
		t.Faults, err = reader.Tx.Verify(t.Shape.Name)
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *comparer) replayAndDiff() error {
	c.meter.Begin("replaying", 0.85)
	if err := c.readBothSides(c.session.Head); err != nil {
		return err
	}
	c.meter.Begin("comparing", 0.95)
	strays, err := c.session.History().Strays(c.session.Carriers(), c.lastRecord, c.MaxStrays)
	if err != nil {
		return err
	}
	c.result.Strays = strays
	for i, t := range c.result.Tables {
		c.meter.Step(int64(i), int64(len(c.result.Tables)))
		if err := c.lookCloser(t); err != nil {
			return err
		}
		if err := c.Report(t, c.result.Start); err != nil {
			return t.blameSource(err)
		}
	}
	if err := c.eachSource(source.trace); err != nil {
		return err
	}
	if c.Patch == nil {
		return nil
	}
	return c.writePatch()
}

// readBothSides sums the stored rows beside the expected ones, for which it reads history through a seq.
func (c *comparer) readBothSides(through int64) error {
	return c.session.WithSameSnapshot(func(beside *catalog.Session) error {
		var readings []diff.Reading
		for _, t := range c.result.Tables {
			readings = append(readings, diff.Reading{Table: t.Diff, From: t.storedIn(beside)})
		}
		return diff.SumStoredBeside(readings, func() error {
			return c.eachSource(func(s source, tables []*Table) error { return s.expect(tables, through) })
		})
	})
}

// lookCloser reads again a table that seems to differ.
func (c *comparer) lookCloser(t *Table) error {
	if t.Diff.Matches() {
		return nil
	}
	if err := c.learnForms(t); err != nil {
		return err
	}
	return t.Diff.ReadStored(t.storedIn(c.session))
}

// learnForms makes an external table's expected rows what its columns would make of them.
func (c *comparer) learnForms(t *Table) error {
	if !t.IsExternal() {
		return nil
	}
	warnings, err := t.Audited.Learn(t.Diff.Expected)
	if err != nil {
		return err
	}
	c.result.Warnings = append(c.result.Warnings, warnings...)
	return t.Diff.Restate(t.Audited.Restate)
}

func (c *comparer) writePatch() error {
	external := slices.DeleteFunc(slices.Clone(c.result.Tables), func(t *Table) bool { return !t.IsExternal() })
	var drifts []patch.Drift
	var atHead []string
	for _, t := range external {
		drifts = append(drifts, patch.Drift{Table: t.Audited, Expected: t.wrong, Ahead: t.Ahead, Doubt: t.doubt})
		if len(t.wrong) > 0 && t.Audited.Checkpoint.State == audit.Undeclared && t.Supplier != table.Copy {
			atHead = append(atHead, t.Shape.Name)
		}
	}
	if atHead != nil {
		const format = "with no `through`, the patch takes %s to the head; a projector that is behind would then apply some records twice"
		c.result.Warnings = append(c.result.Warnings, fmt.Sprintf(format, strings.Join(atHead, ", ")))
	}
	outcomes, err := patch.Write(c.Patch, drifts, patch.Options{Accepted: c.AcceptedTriggers, Warnings: slices.Concat(c.Warnings, c.result.Warnings)})
	for i := range outcomes {
		external[i].Patched = &outcomes[i]
	}
	return err
}
