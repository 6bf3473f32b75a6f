package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/history"
)

// This file lets concurrent appends share a transaction. Callers take turns to lead. Once a leader has the
// write lock, it takes along whoever is waiting, and appends for them all on its own goroutine. So there
// is no timer, and a lone caller is only a leader with no one to take.
//
// No member is answered until the transaction has ended. If that fails, they all go again in smaller
// groups, until the one at fault is alone and meets the failure itself.

const (
	// These bound a group, and so how long it holds the lock.
	mostMembers, mostGroupRecords = 256, 4096
	// patience is how long a member whose context has ended waits for its group's transaction, before it ends that.
	patience = 250 * time.Millisecond
)

// appendQueue is the appends that have yet to be answered.
type appendQueue struct {
	lead      chan struct{} // is full while someone leads
	wasShared bool          // the last group had several members; it is the leader's

	mutex   sync.Mutex // also guards each member's group and mostMembers
	waiting []*member  // those that are in no group, oldest first
}

// member is one caller's append.
type member struct {
	ctx context.Context //nolint:containedctx // The leader works on the caller's behalf.
	Append
	conditions []*history.Condition

	mostMembers int // that its next group may have
	group       *group
	answered    chan struct{}

	// These are the leader's while the member is in a group.
	first, last int64 // the seqs of its records
	refusal     error
	postponed   bool // to a later group
}

// group is the members of one transaction. The first is its leader.
type group struct {
	members   []*member
	interrupt context.CancelFunc
	ended     chan struct{}
}

// Append appends some records together, unless one of the conflicts picks a record. It returns the last one's seq.
func (t *Tables) Append(ctx context.Context, a Append) (int64, error) {
	m, err := t.newMember(ctx, a)
	if err != nil {
		return 0, err
	}
	start := time.Now()
	t.appends.join(m)
	for t.appends.awaitTurn(m, start, t.DB.Timeout) {
		t.lead(m, time.Since(start))
	}
	if m.refusal != nil {
		return 0, m.refusal
	}
	return m.last, nil
}

func (q *appendQueue) join(m *member) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.waiting = append(q.waiting, m)
}

// awaitTurn reports true once a member has the lead, or false once it has its answer.
func (q *appendQueue) awaitTurn(m *member, start time.Time, timeout time.Duration) bool {
	if m.isAnswered() {
		return false
	}
	select {
	case q.lead <- struct{}{}:
		return q.keepLead(m)
	default:
	}
	select {
	case q.lead <- struct{}{}:
		return q.keepLead(m)
	case <-m.answered:
	case <-m.ctx.Done():
		q.leave(m, m.ctx.Err())
	case <-time.After(timeout - time.Since(start)):
		q.leave(m, backend.Locked(timeout))
	}
	return false
}

// keepLead gives the lead back if the member has no use for it after all.
func (q *appendQueue) keepLead(m *member) bool {
	if err := m.ctx.Err(); err != nil {
		q.leave(m, err)
	}
	if m.isAnswered() {
		<-q.lead
		return false
	}
	return true
}

func (m *member) isAnswered() bool {
	select {
	case <-m.answered:
		return true
	default:
		return false
	}
}

// leave answers a member that will wait no longer. If it is in a group, it takes that one's answer, if it gets any.
func (q *appendQueue) leave(m *member, cause error) {
	for g := q.refuseIfWaiting(m, cause); g != nil; g = q.refuseIfWaiting(m, cause) {
		stop := context.AfterFunc(m.ctx, g.losePatience)
		<-g.ended
		stop()
	}
}

// refuseIfWaiting returns the member's group, or nil now that it has an answer.
func (q *appendQueue) refuseIfWaiting(m *member, cause error) *group {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if q.remove(m) {
		m.refusal = cause
		close(m.answered)
	}
	return m.group
}

// remove reports whether the member was waiting.
func (q *appendQueue) remove(m *member) bool {
	i := slices.Index(q.waiting, m)
	if i >= 0 {
		q.waiting = slices.Delete(q.waiting, i, i+1)
	}
	return i >= 0
}

// losePatience ends a transaction that takes too long for a member whose context has ended. To do so at once
// would let a run of cancellations keep every group from committing.
func (g *group) losePatience() {
	select {
	case <-g.ended:
	case <-time.After(patience):
		g.interrupt()
	}
}

var errAbandoned = fmt.Errorf("%w: the goroutine that was appending for this one panicked", backend.ErrUnknownOutcome)

// lead runs one transaction, and then gives up the lead.
func (t *Tables) lead(leader *member, waited time.Duration) {
	q := &t.appends
	if q.wasShared {
		runtime.Gosched() // The callers who have just been answered may be back at once, and can then come along.
	}
	ctx, interrupt := context.WithCancel(context.WithoutCancel(leader.ctx))
	defer interrupt()
	g := &group{interrupt: interrupt, ended: make(chan struct{})}
	q.begin(g, leader)
	stop := context.AfterFunc(leader.ctx, func() {
		q.interruptIfAlone(g)
		g.losePatience()
	})
	defer stop()
	governing := groupContext{Context: backend.HavingWaited(ctx, waited), leader: leader, queue: q, group: g}

	err := errAbandoned
	defer func() { q.end(g, err, ctx.Err() != nil) }()
	err = t.Write(governing, func(w *Writer) error {
		q.fill(g)
		return w.appendGroup(g.members)
	})
}

func (q *appendQueue) begin(g *group, leader *member) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.remove(leader)
	g.add(leader)
}

func (g *group) add(m *member) {
	g.members = append(g.members, m)
	m.group = g
	m.refusal = nil
	m.postponed = false
}

// groupContext governs a group's transaction. It has the leader's values, and ends when the group is interrupted.
type groupContext struct {
	context.Context //nolint:containedctx // It is a context.
	leader          *member
	queue           *appendQueue
	group           *group
}

// Err sees a lone caller's cancellation without delay, so that nothing is committed after it.
func (c groupContext) Err() error {
	if c.leader.ctx.Err() != nil {
		c.queue.interruptIfAlone(c.group)
	}
	return c.Context.Err()
}

// interruptIfAlone ends at once a transaction that serves no one but its leader.
func (q *appendQueue) interruptIfAlone(g *group) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if len(g.members) == 1 {
		g.interrupt()
	}
}

// fill gives a group the waiting members that fit.
func (q *appendQueue) fill(g *group) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	most, records := g.members[0].mostMembers, len(g.members[0].Records)
	q.waiting = slices.DeleteFunc(q.waiting, func(m *member) bool {
		if len(g.members) >= min(most, m.mostMembers) || records+len(m.Records) > mostGroupRecords || m.mustComeFirst() {
			return false
		}
		g.add(m)
		most = min(most, m.mostMembers)
		records += len(m.Records)
		return true
	})
}

// end answers a group's members, or has them wait again, now that its transaction has ended with err.
func (q *appendQueue) end(g *group, err error, interrupted bool) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	mayHaveCommitted := err == nil || errors.Is(err, backend.ErrUnknownOutcome) || errors.Is(err, backend.ErrReplaced)
	isFinal := mayHaveCommitted || len(g.members) == 1 && !interrupted
	if !isFinal && !interrupted {
		g.narrowDown(err)
	}
	var again []*member
	for _, m := range g.members {
		m.group = nil
		if m.postponed || !isFinal {
			again = append(again, m)
			continue
		}
		m.refusal = cmp.Or(m.refusal, err)
		close(m.answered)
	}
	q.waiting = slices.Insert(q.waiting, 0, again...)
	q.wasShared = len(g.members) > 1
	close(g.ended)
	<-q.lead
}

// narrowDown has the member that a failure names go alone. If it names none, they all go in halves.
func (g *group) narrowDown(err error) {
	bad, isBad := errors.AsType[*history.RecordError](err)
	for _, m := range g.members {
		if isBad && m.isGoing() && m.first <= bad.Seq && bad.Seq <= m.last {
			m.mostMembers = 1
			return
		}
	}
	for _, m := range g.members {
		m.mostMembers = (len(g.members) + 1) / 2
	}
}
