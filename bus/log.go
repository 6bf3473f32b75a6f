package bus

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/typedtable"
)

// LogQuery picks records of history. The zero LogQuery picks all of the bus's kinds.
type LogQuery struct {
	Kind, From, To string
	// After keeps those with a greater seq.
	After int64
	// Limit is the most to return. Zero is no limit.
	Limit int
	// Follow goes on with each new record, until ctx ends or Limit is reached.
	Follow bool
}

// Log returns records, oldest first. An error ends the sequence.
func (b *Bus) Log(ctx context.Context, q LogQuery) iter.Seq2[Record, error] {
	query, err := q.query()
	if err != nil || !q.Follow {
		return b.records(ctx, func(*replay.Snapshot) (capability.Query, error) { return query, err })
	}
	return func(yield func(Record, error) bool) {
		for r, err := range b.store.Follow(ctx, query) {
			if !yield(assemble(r), err) {
				return
			}
		}
	}
}

func (q LogQuery) query() (_ capability.Query, err error) {
	wanted := kinds
	if q.Kind != "" {
		wanted = make([]*capability.Kind, 1)
		wanted[0], err = kindNamed(q.Kind)
	}
	if err == nil && q.From != "" {
		q.From, err = agentName("from", q.From)
	}
	if err == nil && q.To != "" {
		q.To, err = targetName("to", q.To)
	}
	from := authored.Where(typedtable.Eq("sender", q.From).If(q.From != ""))
	if q.From != "" && wanted[0] == messageKind && len(wanted) == 1 {
		from = capability.ListedIn(sentSource, typedtable.Eq("agent", q.From))
	}
	return capability.Query{Kinds: wanted, After: q.After, Limit: q.Limit, Where: []capability.Match{
		from, addressed.Where(typedtable.Eq("target", q.To).If(q.To != "")),
	}}, err
}

func kindNamed(name string) (*capability.Kind, error) {
	for _, kind := range kinds {
		if strings.EqualFold(strings.TrimSpace(name), kind.Name()) {
			return kind, nil
		}
	}
	return nil, invalid("kind", "%.40q is not one of message, join, leave, read, claim and release", name)
}

// Channel is a channel that has members or messages.
type Channel struct {
	Name     string   `json:"channel"`
	Members  []string `json:"members"`
	Messages int64    `json:"messages"`
	// LastSeq is its latest message, or 0.
	LastSeq int64 `json:"last_seq"`
}

// Channels returns every channel, in order of name.
func (b *Bus) Channels(ctx context.Context) ([]Channel, error) {
	byName := map[string]Channel{}
	err := b.read(ctx, func(s *replay.Snapshot) error {
		for a, err := range channelActivity.Select(s, typedtable.Query{}) {
			if err != nil {
				return err
			}
			byName[a.Channel] = Channel{a.Channel, []string{}, a.Messages, a.LastSeq}
		}
		for m, err := range channelMembers.Select(s, typedtable.Query{}) {
			if err != nil {
				return err
			}
			c := byName[m.Channel]
			c.Name = m.Channel
			c.Members = append(c.Members, m.Agent)
			byName[m.Channel] = c
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b Channel) int { return cmp.Compare(a.Name, b.Name) }), nil
}
