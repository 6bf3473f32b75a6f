package replay

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/refold/refold/internal/backend"
)

// State says how a projection's stored rows relate to this build and to history.
type State string

// The states of a projection.
const (
	// Current rows were made by this code, and have every record.
	Current State = "current"
	// Behind rows lack the latest records. The next write catches them up.
	Behind State = "behind"
	// Stale rows need a rebuild: other code made them, a table or an index is
	// missing, the skip list changed, or history is not what they were made from.
	Stale State = "stale"
	// Superseded rows were made by a later build. This one reads them, and writes
	// only after an explicit rebuild, so two builds never take turns rebuilding.
	Superseded State = "superseded"
	// Retired rows belong to a projection that this schema does not declare. It may
	// be another program's, so they are left alone until [Store.Drop].
	Retired State = "retired"
)

// Status is the state of a store.
type Status struct {
	Head        int64              `json:"head"`
	Projections []ProjectionStatus `json:"projections"`
	// Skipped is the records that every replay and read passes over.
	Skipped []int64 `json:"skipped"`
}

// ProjectionStatus is the state of one projection.
type ProjectionStatus struct {
	Name  string `json:"name"`
	State State  `json:"state"`
	// Reason says why it is not Current.
	Reason string `json:"reason"`
	// Position is the last seq that it examined.
	Position int64    `json:"position"`
	Tables   []string `json:"tables"`
}

// Status reports the state of each projection. It writes nothing.
func (s *Store) Status(ctx context.Context) (status Status, err error) {
	err = s.examine(ctx, backend.Snapshot, func(t *session) error {
		states, err := t.states()
		for _, name := range slices.Sorted(maps.Keys(t.catalog.Projections)) {
			if s.named(name) == nil {
				states = append(states, ProjectionStatus{name, Retired, "this build does not declare it", t.positions[name].seq, t.catalog.Projections[name].Tables})
			}
		}
		status = Status{t.head, detached(states), append([]int64{}, t.catalog.Skipped...)}
		return err
	})
	return status, err
}

// detached copies states for a caller, who may alter them.
func detached(states []ProjectionStatus) []ProjectionStatus {
	copied := append([]ProjectionStatus{}, states...)
	for i := range copied {
		copied[i].Tables = append([]string{}, copied[i].Tables...)
	}
	return copied
}

func in(states ...State) func(ProjectionStatus) bool {
	return func(p ProjectionStatus) bool { return slices.Contains(states, p.State) }
}

// judge compares a projection with the catalog and the real tables.
func (t *session) judge(p *declared) ProjectionStatus {
	damage := t.damage(p)
	status := ProjectionStatus{Name: p.Name, State: Stale, Tables: p.tables}
	switch entry, built := t.catalog.Projections[p.Name]; {
	case !built:
		status.Reason = "it has not been built"
	case entry.Version > p.Version:
		status.State, status.Reason = Superseded, fmt.Sprintf("version %d made its rows, and this build has version %d", entry.Version, p.Version)
	case entry.Stamp != p.stamp && slices.Contains(entry.Superseded, p.stamp):
		status.State, status.Reason = Superseded, fmt.Sprintf("a build with stamp %s replaced this build's rows", entry.Stamp)
	case entry.Stamp != p.stamp:
		status.Reason = fmt.Sprintf("the stamp differs (stored: version %d, %s; this build: version %d, %s)", entry.Version, entry.Stamp, p.Version, p.stamp)
	case damage != "":
		status.Reason = damage
	case !slices.Equal(entry.Skipped, t.catalog.Skipped):
		status.Reason = "the skip list has changed"
	default:
		status.State = Current
	}
	return status
}

// damage describes the first of a projection's tables that is not as declared.
func (t *session) damage(p *declared) (first string) {
	for _, table := range slices.Backward(p.Tables) {
		shape := table.Shape()
		actual := t.tables[shape.Name]
		if !t.holds(shape.Name) {
			first = "table " + shape.Name + " is missing"
			t.unreadable[shape.Name] = first
			continue
		}
		if missing := actual.MissingIndexes(shape); len(missing) > 0 {
			first = fmt.Sprintf("table %s has no index on %s", shape.Name, strings.Join(missing[0], ", "))
		}
		if differences := actual.Differences(shape); len(differences) > 0 {
			first = "in table " + shape.Name + ", " + differences[0]
		}
		if !actual.Has(shape.Names()) {
			t.unreadable[shape.Name] = first
		}
	}
	return first
}

// states returns the state of each declared projection.
func (t *session) states() ([]ProjectionStatus, error) {
	states := slices.Clone(t.verdicts)
	for i, p := range t.projections {
		status := &states[i]
		stored, placed := t.positions[p.Name]
		if status.Position = stored.seq; status.State != Current {
			continue
		}
		switch now, err := t.positionAt(p, stored.seq); {
		case err != nil:
			return nil, err
		case !placed:
			status.State, status.Reason = Stale, "its position is missing"
		case stored.seq > t.head:
			status.State, status.Reason = Stale, fmt.Sprintf("its position, %d, is past the head, %d", stored.seq, t.head)
		case stored.fingerprint != now.fingerprint:
			status.State, status.Reason = Stale, fmt.Sprintf("record %d is not the one that it read, so the log was truncated or replaced", stored.seq)
		case stored.seq < t.head:
			status.State, status.Reason = Behind, fmt.Sprintf("it is at %d, and the head is %d", stored.seq, t.head)
		}
	}
	return states, nil
}
