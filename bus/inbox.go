package bus

import (
	"cmp"
	"context"
	"iter"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/typedtable"
)

// InboxQuery picks among the messages that an agent has received. With only Agent
// set, it picks the unread ones.
type InboxQuery struct {
	Agent string
	// All includes messages that are marked as read.
	All bool
	// Awaiting keeps those that await the agent's answer, whether read or not.
	Awaiting bool
	From     string
	Type     Type
	// After keeps those with a greater seq.
	After int64
	// Limit is the most to return. Zero is no limit.
	Limit int
	// AnswersTo, if set, picks other agents' answers to that message instead, read or not, and whoever
	// they were sent to. One who asks in a channel need not be a member.
	AnswersTo int64
}

// Inbox returns an agent's messages, oldest first, and marks nothing. An error ends
// the sequence.
func (b *Bus) Inbox(ctx context.Context, q InboxQuery) iter.Seq2[Record, error] {
	if q.AnswersTo == 0 || q.Limit < 0 {
		return b.records(ctx, q.query)
	}
	limit := q.Limit
	q.Limit = 0
	asker, _ := agentName("agent", q.Agent) // The query reports a bad name.
	return filterAndLimit(limit, b.records(ctx, q.query), func(r Record) bool { return r.From != asker })
}

func (q *InboxQuery) normalise() (err error) {
	q.Agent, err = agentName("agent", q.Agent)
	if err == nil && q.From != "" {
		q.From, err = agentName("from", q.From)
	}
	if err == nil && q.Type != "" {
		q.Type, err = q.Type.normal()
	}
	return err
}

func (q InboxQuery) query(s *replay.Snapshot) (capability.Query, error) {
	if err := q.normalise(); err != nil {
		return capability.Query{}, err
	}
	listed := capability.ListedIn(receivedSource, typedtable.Eq("agent", q.Agent))
	switch {
	case q.AnswersTo != 0 && q.Awaiting:
		return capability.Query{}, invalid("answers", "pick answers or messages that await one, not both")
	case q.AnswersTo != 0:
		if _, found, err := identities.Get(s, q.AnswersTo); !found {
			return capability.Query{}, cmp.Or(err, invalid("answers", "there is no message %d", q.AnswersTo))
		}
		listed = capability.ListedIn(answeredSource, typedtable.Eq("original", q.AnswersTo))
	case q.Awaiting:
		listed = capability.ListedIn(awaitingAnswer, typedtable.Eq("agent", q.Agent))
	case !q.All:
		mark, _, err := readCursors.Get(s, q.Agent)
		if err != nil {
			return capability.Query{}, err
		}
		q.After = max(q.After, mark.Through)
	}
	return capability.Query{After: q.After, Limit: q.Limit, Where: []capability.Match{
		listed,
		authored.Where(typedtable.Eq("sender", q.From).If(q.From != "")),
		identified.Where(typedtable.Eq("type", q.Type).If(q.Type != "")),
	}}, nil
}

// Wait blocks until the query picks a message, and returns those that it picks
// then. It marks nothing. If ctx ends first, it returns ctx's error.
func (b *Bus) Wait(ctx context.Context, q InboxQuery) ([]Record, error) {
	var found []Record
	err := b.until(ctx, []string{receivedSource.Name(), awaitingAnswer.Name()}, func() (_ bool, err error) {
		found, err = collect(b.Inbox(ctx, q))
		return len(found) > 0, err
	})
	return found, err
}

// until calls holds now, and again whenever one of some tables may have changed, until it returns true or fails.
func (b *Bus) until(ctx context.Context, tables []string, holds func() (bool, error)) error {
	changes := b.store.Watch(ctx, tables...)
	done, err := holds()
	if done || err != nil {
		return err
	}
	for _, err := range changes {
		if err != nil {
			return err
		}
		if done, err := holds(); done || err != nil {
			return err
		}
	}
	return nil
}
