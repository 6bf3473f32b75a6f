package bus

import (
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
}

// Inbox returns an agent's messages, oldest first, and marks nothing. An error ends
// the sequence.
func (b *Bus) Inbox(ctx context.Context, q InboxQuery) iter.Seq2[Record, error] {
	return b.records(ctx, q.query)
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
	listing := receivedSource
	if q.Awaiting {
		listing = awaitingAnswer
	}
	if !q.Awaiting && !q.All {
		mark, _, err := readCursors.Get(s, q.Agent)
		if err != nil {
			return capability.Query{}, err
		}
		q.After = max(q.After, mark.Through)
	}
	return capability.Query{After: q.After, Limit: q.Limit, Where: []capability.Match{
		capability.ListedIn(listing, typedtable.Eq("agent", q.Agent)),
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

func collect[T any](seq iter.Seq2[T, error]) (all []T, _ error) {
	for item, err := range seq {
		if err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, nil
}

// records reads from one snapshot the records that a query picks.
func (b *Bus) records(ctx context.Context, query func(*replay.Snapshot) (capability.Query, error)) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		err := b.read(ctx, func(s *replay.Snapshot) error {
			q, err := query(s)
			if err != nil {
				return err
			}
			for r, err := range s.Records(q) {
				if err != nil || !yield(assemble(r), nil) {
					return err
				}
			}
			return nil
		})
		if err != nil {
			yield(Record{}, err)
		}
	}
}
