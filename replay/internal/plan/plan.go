package plan

import (
	"math"
	"slices"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/table"
	"github.com/refold/refold/replay/internal/catalog"
)

// Facts is what a decision rests on.
type Facts struct {
	Statuses   catalog.Statuses
	SideBySide bool
	// ReplacesInPlace is the database's; see backend.Info.
	ReplacesInPlace bool
	// TooWide names the projections that cannot be rebuilt online, since a table has no room for its trail.
	TooWide []string
	// HasRecordZero says that an empty projection's position, which is 0, would pass for having read a record.
	HasRecordZero bool
}

// Gather reads the facts in a session.
func Gather(db *catalog.Database, session *catalog.Session) (facts Facts, err error) {
	info := db.Backend.Info()
	facts = Facts{SideBySide: db.SideBySide, ReplacesInPlace: info.ReplacesInPlace}
	isTooWide := func(t *table.Table) bool { return !backend.CanTrail(t.Shape, info) }
	for _, p := range db.Schema.Projections {
		if slices.ContainsFunc(p.Fold.Tables, isTooWide) {
			facts.TooWide = append(facts.TooWide, p.Name)
		}
	}
	facts.Statuses, err = session.Statuses()
	if err == nil && slices.ContainsFunc(facts.Statuses, func(s catalog.Status) bool { return s.New && s.Deferred }) {
		facts.HasRecordZero, err = session.History().HasAnyRow(0)
	}
	return facts, err
}

// Cause is why a caller asks.
type Cause int

// The causes.
const (
	// Rebuild is an operator's, or that of a store which has just been created or copied.
	Rebuild Cause = iota
	// Erase must leave no row that came from the values which it replaces.
	Erase
	// Write needs every inline projection to fold what it appends.
	Write
	// Open readies the store for writes. It gives a new deferred projection only its tables.
	Open
	// CatchUp brings every projection to the head.
	CatchUp
)

// Policy says what a Write, an Open or a CatchUp does about a stale projection. Its values are
// those of replay.StalePolicy.
type Policy int

// The policies.
const (
	RebuildStale Policy = iota
	RebuildStaleOnline
	RefuseStale
	LeaveStale
)

// Request is a cause, with its options.
type Request struct {
	Cause  Cause
	Policy Policy
	// Only, unless it is empty, names the projections to consider. Except names those that are done.
	Only, Except []string
	// IfStale, Online and DryRun are a Rebuild's, as in replay.RebuildOptions.
	IfStale, Online, DryRun bool
	// Affected names the projections whose handlers read what an erasure replaces.
	Affected []string
	// Target, if set, is a seq at which a projection has been caught up far enough.
	Target *int64
	// Trouble is what the caller's earlier steps have met, or nil.
	Trouble *Trouble
}

// Plan is what to do. After a step has failed on a record, tell the Trouble, and decide again.
type Plan struct {
	Steps []Step
	// Refusal is the error that the operation ends with, once there are no more steps.
	Refusal error
	// Stopped is the failure of a deferred projection that no step will get past, or nil.
	Stopped error
}

// Action is what a step does.
type Action int

// The actions.
const (
	// Fold gives the members the records that follow their positions.
	Fold Action = iota
	// Replay gives them all of history, from empty tables.
	Replay
	// Leave only notes where they have failed. Their rows stay.
	Leave
)

// Method says what a Replay does to a table that has the declared shape. Any other is replaced.
type Method int

// The methods.
const (
	Replace        Method = iota
	Correct               // however many rows differ
	CorrectIfQuick        // and replace it if many rows differ
)

// Head is the Through of a step that goes as far as history does.
const Head = math.MaxInt64

// Step is one pass over some projections.
type Step struct {
	Action  Action
	Members []Member // in the schema's order
	// Through is the last seq to give them. It is history.Start for none.
	Through int64

	// These are a Replay's. KeepsSuperseded copies the tables of a build that runs beside this one.
	Method          Method
	Online          bool
	KeepsSuperseded bool
}

// Member is a projection in a step.
type Member struct {
	*catalog.Status
	// Into is where it works in this step.
	Into catalog.Placement
	// Vital says that it must reach the head, or no vital member may change.
	Vital bool
	// StopsAt, unless it is nil, is the failure to note once the step is done.
	StopsAt *history.RecordError
}

// Names returns the names of the members.
func (s Step) Names() []string {
	names := make([]string, len(s.Members))
	for i, m := range s.Members {
		names[i] = m.Name
	}
	return names
}

// Projections returns the members as they work in the step.
func (s Step) Projections(schema *catalog.Schema) []*catalog.Projection {
	projections := make([]*catalog.Projection, len(s.Members))
	for i, m := range s.Members {
		projections[i] = schema.Projections[m.Index].At(m.Into)
	}
	return projections
}

// NoteFailures writes down where the members stop, once they are there.
func (s Step) NoteFailures(session *catalog.Session) error {
	for _, m := range s.Members {
		if m.StopsAt == nil {
			continue
		}
		failure := catalog.Failure{Seq: m.StopsAt.Seq, Message: m.StopsAt.Error()}
		if err := session.Failures().Note(session.Schema.Projections[m.Index], failure); err != nil {
			return err
		}
	}
	return nil
}
