package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/history"
)

// This file appends for a group, once its leader has the write lock.

// ErrConflict refuses an append whose caller decided without a record that matters to it.
var ErrConflict = errors.New("a conflicting record has been appended")

// Append is some records to append together.
type Append struct {
	// Conflicts refuse them all, if any picks a record.
	Conflicts []history.Query
	Records   []history.Record
	// Now dates those that have no time. It is called under the write lock, so that times rise with seqs.
	Now func() time.Time
}

var errAdopted = fmt.Errorf("an adopted log is %w; append with the program that owns it", backend.ErrReadOnly)

func (t *Tables) newMember(ctx context.Context, a Append) (*member, error) {
	if !t.DB.Schema.History.IsOwn() {
		return nil, errAdopted
	}
	m := &member{ctx: ctx, Append: a, mostMembers: mostMembers, answered: make(chan struct{})}
	for _, q := range a.Conflicts {
		condition, err := t.DB.Schema.Layout.NewCondition(q)
		if err != nil {
			return nil, err
		}
		m.conditions = append(m.conditions, condition)
	}
	return m, nil
}

// mustComeFirst holds if a conflict reads a listing, which any earlier member's handlers might change.
func (m *member) mustComeFirst() bool {
	return slices.ContainsFunc(m.Conflicts, func(q history.Query) bool { return len(q.Listings()) > 0 })
}

// isGoing reports whether the member's records are still to be part of this transaction.
func (m *member) isGoing() bool { return m.refusal == nil && !m.postponed }

// appendGroup gives each member its seqs or its refusal, or postpones it. An error is the whole transaction's.
func (w *Writer) appendGroup(members []*member) (err error) {
	if len(members) > 1 {
		// A panic belongs on its own caller's goroutine, where it will come again once that one is alone.
		defer func() {
			if value := recover(); value != nil {
				err = fmt.Errorf("an append panicked: %v", value)
			}
		}()
	}
	f := &groupFold{Writer: w, members: members, wanted: w.live.pass.Inputs(), head: w.position}
	if err := f.queueProbes(); err != nil {
		return err
	}
	records := 0
	for _, m := range members {
		records += len(m.Records)
		f.dated = append(f.dated, m.date())
		if len(m.conditions) > 0 && m != members[0] {
			f.wanted = w.live.everything
		}
	}
	if err := w.live.pass.FoldBatch(records, f.foldAll); err != nil {
		return err
	}
	w.session.Tx.Hurry()
	if w.appended > 0 {
		w.session.Appended(f.latest)
	}
	return nil
}

// date returns the member's records, each with a time.
func (m *member) date() []history.Record {
	records := slices.Clone(m.Records)
	for i := range records {
		if records[i].Header.At.IsZero() {
			records[i].Header.At = m.Now()
		}
	}
	return records
}

// queueProbes has all the members' conditions checked against stored history. That travels with the handlers' first read.
func (f *groupFold) queueProbes() error {
	var probes []*history.Probe
	var owners []*member
	for _, m := range f.members {
		for _, q := range m.Conflicts {
			probe, err := f.newProbe(q)
			if err != nil {
				m.refusal = err
			} else if q.After < f.session.Head {
				probes = append(probes, probe)
				owners = append(owners, m)
			}
		}
	}
	f.probing = len(probes) > 0
	return f.session.History().QueueProbes(probes, func(i int, found history.Header, unreadable error) {
		conflict := fmt.Errorf("%w: record %d (%s); read again, and decide afresh", ErrConflict, found.Seq, found.Kind)
		owners[i].refusal = cmp.Or(owners[i].refusal, unreadable, conflict)
		owners[i].postponed = false
		f.spoilt = true
	})
}

func (w *Writer) newProbe(q history.Query) (*history.Probe, error) {
	q = q.Located(w.session.Locate)
	for _, listing := range q.Listings() {
		if err := w.View(nil).checkReadable(listing); err != nil {
			return nil, err
		}
	}
	return w.session.History().NewProbe(q)
}

// groupFold folds a group's records as one batch.
type groupFold struct {
	*Writer
	members []*member
	dated   [][]history.Record // for each member
	wanted  []bool             // the capabilities that handlers or conditions read
	head    int64              // before the group
	latest  history.Header
	probing bool // probes have been queued, and may not have been sent
	spoilt  bool // a member has been refused since this fold began, and its rows may be in the pass
}

// foldAll folds the members that are going, up to the first that is refused. It does not look at their contexts,
// since a refusal rests on the members before it, and so none of those may leave.
func (f *groupFold) foldAll() (again bool, err error) {
	f.live.appender.Discard()
	f.position = f.head
	f.appended = 0
	f.spoilt = false
	for i, m := range f.members {
		if !m.isGoing() {
			continue
		}
		err := f.foldMember(i)
		_, isBad := err.(*history.RecordError) //nolint:errorlint // The core never wraps one.
		switch {
		case f.live.pass.IsIncomplete():
		case err != nil && !isBad:
			return false, err
		case err != nil:
			return true, f.refuse(m, err)
		}
	}
	if !f.live.pass.IsIncomplete() {
		err = f.awaitProbes()
	}
	return f.spoilt, err
}

// refuse refuses a member, unless its failure may have come from one that has a conflict.
func (f *groupFold) refuse(m *member, cause error) error {
	err := f.awaitProbes()
	if !f.spoilt {
		m.refusal = cause
	}
	return err
}

func (f *groupFold) awaitProbes() error {
	if !f.probing {
		return nil
	}
	f.probing = false
	return f.session.Tx.Send()
}

func (f *groupFold) foldMember(i int) error {
	m := f.members[i]
	m.first, m.last = f.position+1, 0
	for _, record := range f.dated[i] {
		header, err := f.stage(record, f.wanted)
		if err != nil {
			return err
		}
		m.last = header.Seq
		f.latest = header
		f.postponeRivals(f.members[i+1:], header)
		if err := f.live.pass.Handle(); err != nil {
			return err
		}
	}
	return nil
}

// postponeRivals leaves to a later group each of some members whose conditions may pick the record in flight.
// It is in stored history by then, if it is ever to be, so the database is the one judge of every condition.
func (f *groupFold) postponeRivals(later []*member, stored history.Header) {
	mayPick := func(c *history.Condition) bool { return c.MayPick(stored, f.live.pass.Record()) }
	for _, m := range later {
		if m.isGoing() && slices.ContainsFunc(m.conditions, mayPick) {
			m.postponed = true
		}
	}
}
