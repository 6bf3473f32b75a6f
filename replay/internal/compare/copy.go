package compare

import (
	"cmp"
	"fmt"

	"github.com/refold/refold/replay/internal/audit"
)

// copySource is the source that reads the tables of the same names in another database.
type copySource struct{ *comparer }

func (s copySource) expect(tables []*Table, _ int64) error {
	head, err := audit.TryPosition(s.Copy, s.session.Schema.Adopted().HeadQuery())
	if err != nil {
		return err
	}
	s.compareHeads(head)
	for _, t := range tables {
		copied, err := audit.OpenCopy(s.Copy, t.Table)
		if err != nil {
			return err
		}
		if err := s.checkPosition(t, head); err != nil {
			return err
		}
		if err := t.expectAll(copied.Scan(nil, nil)); err != nil {
			return fmt.Errorf("reading %s in the copy: %w", t.Shape.Name, err)
		}
	}
	return nil
}

// compareHeads takes nil if the copy has no log.
func (s copySource) compareHeads(head *int64) {
	switch {
	case head != nil && *head != s.session.Head:
		const format = "the log's head is %d, and the copy's is %d, so rows may differ for that reason alone"
		s.result.Warnings = append(s.result.Warnings, fmt.Sprintf(format, s.session.Head, *head))
	case s.Patch != nil && (head == nil || *head == 0):
		const warning = "no log was found in both databases, so check that they have folded the same records. " +
			"The patch undoes whatever the copy lacks, in any table"
		s.result.Warnings = append(s.result.Warnings, warning)
	}
}

// checkPosition keeps a patch from taking a table to another point in history. The copy's table is at its own
// checkpoint if that can be read, and otherwise at the head of its log, which is nil if that is unknown.
func (s copySource) checkPosition(t *Table, head *int64) (err error) {
	var checkpoint *int64
	if t.Audited.Through != "" {
		checkpoint, err = audit.TryPosition(s.Copy, t.Audited.Through)
	}
	const format = "it is at seq %d, and the copy is at %d; compare them once both have folded the same records"
	switch position := cmp.Or(checkpoint, head); {
	case t.doubt != "":
	case position != nil && *position != t.Stop && t.Audited.Through == "":
		t.doubt = fmt.Sprintf(format, t.Stop, *position) // The warning about the heads has said so.
	case position != nil && *position != t.Stop:
		s.distrust(t, fmt.Sprintf(format, t.Stop, *position))
	case t.Stop < s.session.Head:
		t.doubt = "it is behind the head, and a copy does not show which rows are only ahead of the checkpoint"
	}
	return err
}

// trace finds nothing, since a copy does not say how its rows came about.
func (copySource) trace([]*Table) error { return nil }
