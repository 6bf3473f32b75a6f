package catalog

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// A record that one subscription passes over has a row of the positions, under a history that no schema
// can be named, so that no session reads it unasked. The row is named SEQ,SUBSCRIPTION.
//
// Why it was passed over is a failure's note instead. A message may quote a value, and an erasure by any
// release removes those notes. Every session reads them, so each subscription keeps only a few.

const (
	passedPrefix = "passed,"
	// retryMark is the fingerprint of a record that is to be tried again.
	retryMark  = "retry"
	mostCauses = 10
)

func (s *Schema) passedHistory() string { return s.Name + ",passed" }

// Passed is a record that a subscription passes over.
type Passed struct {
	Subscription string
	Seq          int64
	Cause        string // or "" if that is no longer known
	Retry        bool   // it is to be tried again
}

func (p Passed) row() string      { return strconv.FormatInt(p.Seq, 10) + "," + p.Subscription }
func (p Passed) causeRow() string { return failurePrefix + passedPrefix + p.row() }

func (p Passed) write(tx backend.Tx, schema *Schema) error {
	position := Position{Seq: p.Seq}
	if p.Retry {
		position.Fingerprint = retryMark
	}
	return writePosition(tx, schema.passedHistory(), p.row(), position)
}

// PassedOver is the records that single subscriptions pass over.
type PassedOver struct{ s *Session }

// PassedOver returns the records that single subscriptions pass over.
func (s *Session) PassedOver() PassedOver { return PassedOver{s} }

// List returns them all, in order of subscription and of seq.
func (l PassedOver) List() ([]Passed, error) { return l.read("") }

// Of returns those of one subscription, in order.
func (l PassedOver) Of(subscription string) ([]Passed, error) {
	return l.read(" AND projection = seq || ',' || $2", data.Text(subscription))
}

// IsToBeRetried reports whether a record is still waiting for another try.
func (l PassedOver) IsToBeRetried(p Passed) (bool, error) {
	found, err := l.read(" AND projection = $2", data.Text(p.row()))
	return len(found) > 0 && found[0].Retry, err
}

func (l PassedOver) read(condition string, args ...data.Value) ([]Passed, error) {
	if len(l.s.positions) == 0 { // The store may have no tables yet.
		return nil, nil
	}
	sql := "SELECT projection, seq, fingerprint FROM refold_positions WHERE history = $1" + condition
	var list []Passed
	for row, err := range l.s.Tx.Query(sql, slices.Insert(args, 0, data.Text(l.s.Schema.passedHistory()))...) {
		if err != nil {
			return nil, err
		}
		_, subscription, _ := strings.Cut(row[0].Text, ",")
		p := Passed{Subscription: subscription, Seq: row[1].Int, Retry: row[2].Text == retryMark}
		p.Cause = l.s.positions[p.causeRow()].Fingerprint
		list = append(list, p)
	}
	slices.SortFunc(list, func(a, b Passed) int {
		return cmp.Or(strings.Compare(a.Subscription, b.Subscription), cmp.Compare(a.Seq, b.Seq))
	})
	return list, nil
}

// Put lists a record, or changes its entry. An empty Cause leaves the one that is known.
func (l PassedOver) Put(p Passed) error {
	if err := p.write(l.s.Tx, l.s.Schema); err != nil {
		return err
	}
	if p.Cause == "" {
		return nil
	}
	if err := l.makeRoomForCause(p); err != nil {
		return err
	}
	return l.s.Failures().write(p.causeRow(), Failure{Seq: p.Seq, Message: p.Cause})
}

// makeRoomForCause removes the note of the subscription's earliest record, if it has all that it may.
func (l PassedOver) makeRoomForCause(p Passed) error {
	others := maps.Clone(l.s.positions)
	maps.DeleteFunc(others, func(row string, note Position) bool {
		return note.Seq == p.Seq || row != Passed{Subscription: p.Subscription, Seq: note.Seq}.causeRow()
	})
	if len(others) < mostCauses {
		return nil
	}
	bySeq := func(a, b string) int { return cmp.Compare(others[a].Seq, others[b].Seq) }
	return l.s.Positions().delete(slices.MinFunc(slices.Collect(maps.Keys(others)), bySeq))
}

// Remove takes a record off the list.
func (l PassedOver) Remove(p Passed) error {
	if err := l.s.Positions().delete(p.causeRow()); err != nil {
		return err
	}
	return deletePosition(l.s.Tx, l.s.Schema.passedHistory(), p.row())
}

func (l PassedOver) removeAll(subscription string) error {
	list, err := l.Of(subscription)
	if err != nil {
		return err
	}
	for _, p := range list {
		if err := l.Remove(p); err != nil {
			return err
		}
	}
	return nil
}

// Announce changes the catalog's generation, by which running subscribers know to read the list again.
func (l PassedOver) Announce() error {
	return writePosition(l.s.Tx, l.s.Schema.Name, generationRow, Position{})
}

func (l PassedOver) copyTo(to backend.Tx, through int64) error {
	list, err := l.List()
	if err != nil {
		return err
	}
	for _, p := range list {
		if p.Seq > through {
			continue
		}
		if err := p.write(to, l.s.Schema); err != nil {
			return err
		}
	}
	return nil
}
