package replay

import (
	"context"
	"slices"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/observe"
	"github.com/refold/refold/replay/internal/catalog"
)

// State says how a projection's stored rows relate to this build and to history.
type State string

// The states of a projection.
const (
	// Current rows were made by this code, and have every record.
	Current State = "current"
	// Behind rows lack the latest records. The next write catches them up, or
	// [Store.KeepUp] does if their projection is deferred.
	Behind State = "behind"
	// Stopped rows belong to a projection that failed on the next record as it caught up, or
	// that consults such a one. Mend the handler, or skip the record.
	Stopped State = "stopped"
	// Stale rows need a rebuild: other code made them, a table or an index is
	// missing, a skip reached them, or history is not what they were made from.
	Stale State = "stale"
	// Superseded rows were made by a later build. This one reads them, and writes
	// only after an explicit rebuild, so two builds never take turns rebuilding.
	Superseded State = "superseded"
	// Retired rows belong to a projection that this schema does not declare. It may
	// be another program's, so they are left alone until [Store.Drop]. The tables kept for
	// a superseded build are listed so too, under a name such as stock@5f0e9a1c.
	Retired State = "retired"
)

// Status is the state of a store.
type Status struct {
	Head        int64              `json:"head"`
	Projections []ProjectionStatus `json:"projections"`
	// Skipped is the records that every replay and read passes over.
	Skipped []int64 `json:"skipped"`
	// UnknownKinds is the records that this build passes over, because it lacks their kinds.
	UnknownKinds []KindCount `json:"unknown_kinds"`
	// Problems is what is wrong with history's tables. Any rebuild repairs it.
	Problems []Problem `json:"problems"`
	// Subscriptions is every one that has run on the store, in any program.
	Subscriptions []SubscriptionStatus `json:"subscriptions"`
	// Erasures is the register of [Store.Erase], oldest first.
	Erasures []Erasure `json:"erasures"`
	// PassedOver is the records that single subscriptions have gone on without, or will.
	PassedOver []PassedRecord `json:"passed_over"`
}

// PassedRecord is a record that one [Subscription] passes over. See [Store.PassOver].
type PassedRecord struct {
	Subscription string `json:"subscription"`
	Seq          int64  `json:"seq"`
	// Error is its last error. That is kept for a subscription's latest ten, and until an erasure.
	Error string `json:"error"`
	// Retrying says that [Store.Retry] has asked for it, and it has yet to be tried.
	Retrying bool `json:"retrying"`
}

// SubscriptionStatus is how far a [Subscription] has got.
type SubscriptionStatus struct {
	Name string `json:"name"`
	// Position is the last seq that it has handled or passed over.
	Position int64 `json:"position"`
	// Error is its last error, while it has yet to get past that record.
	Error string `json:"error"`
}

// KindCount is how many records have a kind.
type KindCount struct {
	Kind    string `json:"kind"`
	Records int64  `json:"records"`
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

func (p ProjectionStatus) needsRebuild() bool { return p.State == Stale || p.State == Superseded }

// Status reports the state of each projection. It writes nothing.
func (s *Store) Status(ctx context.Context) (status Status, err error) {
	err = s.transactUncached(ctx, backend.Snapshot, func(session *catalog.Session) error {
		status, err = readStatus(session)
		if err != nil {
			return err
		}
		status.PassedOver, err = passedRecords(session)
		if err != nil {
			return err
		}
		status.Erasures, err = publicErasures(session)
		return err
	})
	return status, err
}

// readStatus lists the schema's projections first, in their order. It leaves out the erasures, and the
// records that are passed over.
func readStatus(session *catalog.Session) (Status, error) {
	declared, err := session.Statuses()
	if err != nil {
		return Status{}, err
	}
	skipped, err := session.SkipList().InForce()
	if err != nil {
		return Status{}, err
	}
	unknown, err := session.Health().UnknownKinds()
	if err != nil {
		return Status{}, err
	}
	subscriptions, err := subscriptionStatuses(session)
	if err != nil {
		return Status{}, err
	}
	status := Status{
		Head:          session.Head,
		Projections:   []ProjectionStatus{},
		Skipped:       skipped,
		UnknownKinds:  publicKindCounts(unknown),
		Problems:      historyProblems(session),
		Subscriptions: subscriptions,
	}
	for _, p := range slices.Concat(declared, session.Roster().Retired()) {
		status.Projections = append(status.Projections, publicStatus(p))
	}
	return status, nil
}

// publicStatus copies a status for a caller, who may alter it.
func publicStatus(s catalog.Status) ProjectionStatus {
	tables := append([]string{}, s.Tables...)
	status := ProjectionStatus{Name: s.Name, State: State(s.State), Reason: s.Reason, Position: s.Position, Tables: tables}
	switch {
	case s.IsStopped():
		status.State = Stopped
		status.Reason = "it cannot get past " + s.Failure.Message
	case s.State == catalog.Behind && s.Deferred:
		status.Reason += "; it is deferred"
	case s.State == catalog.Stale && s.Failure != nil:
		status.Reason += "; it cannot get past " + s.Failure.Message
	}
	return status
}

func subscriptionStatuses(session *catalog.Session) ([]SubscriptionStatus, error) {
	statuses := []SubscriptionStatus{}
	for _, s := range session.Subscriptions().List() {
		status := SubscriptionStatus{Name: s.Name, Position: s.Position.Seq}
		failure, err := session.Subscriptions().Failure(s.Name)
		if err != nil {
			return nil, err
		}
		if failure != nil {
			status.Error = failure.Message
		}
		statuses = append(statuses, status)
	}
	return statuses, nil
}

func passedRecords(session *catalog.Session) ([]PassedRecord, error) {
	list, err := session.PassedOver().List()
	records := []PassedRecord{}
	for _, p := range list {
		records = append(records, PassedRecord{Subscription: p.Subscription, Seq: p.Seq, Error: p.Cause, Retrying: p.Retry})
	}
	return records, err
}

// lags says how far each projection and subscription is from the head.
func (s *Store) lags(ctx context.Context) (lags []observe.Lag, err error) {
	err = s.transact(ctx, backend.Snapshot, func(session *catalog.Session) error {
		for _, p := range session.Projections() {
			position, _ := session.Positions().Of(p)
			lags = append(lags, observe.Lag{Subject: observe.Projection(p.Name), Seqs: session.Head - position.Seq})
		}
		for _, sub := range session.Subscriptions().List() {
			lags = append(lags, observe.Lag{Subject: observe.Subscription(sub.Name), Seqs: max(0, session.Head-sub.Position.Seq)})
		}
		return nil
	})
	return lags, err
}
