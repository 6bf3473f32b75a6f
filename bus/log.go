package bus

import (
	"context"
	"iter"
	"regexp"
	"slices"
	"strings"
	"time"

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
	// Tail, if set, starts with that many of the latest records that the query picks.
	Tail int
	// Since, if set, keeps those of that time or later.
	Since time.Time
	// Grep, if set, keeps the messages whose text it matches, and the claims and releases of a resource that it matches.
	Grep *regexp.Regexp
}

// Log returns records, oldest first. An error ends the sequence.
func (b *Bus) Log(ctx context.Context, q LogQuery) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		query, err := b.planLog(ctx, q)
		if err != nil {
			yield(Record{}, err)
			return
		}
		records := b.records(ctx, func(*replay.Snapshot) (capability.Query, error) { return query, nil })
		if q.Follow {
			records = b.follow(ctx, query)
		}
		filterAndLimit(q.Limit, records, q.passes)(yield)
	}
}

// planLog returns a query that starts where Since and Tail say.
func (b *Bus) planLog(ctx context.Context, q LogQuery) (capability.Query, error) {
	query, err := q.query()
	if err != nil || q.Tail == 0 && q.Since.IsZero() {
		return query, err
	}
	err = b.read(ctx, func(s *replay.Snapshot) (err error) {
		if !q.Since.IsZero() {
			before, err := lastBefore(s, q.Since)
			if err != nil {
				return err
			}
			query.After = max(query.After, before)
		}
		if q.Tail > 0 {
			query.After, err = q.beforeTail(s, query)
		}
		if !q.Follow {
			query.Through = s.Head()
		}
		return err
	})
	return query, err
}

// lastBefore returns the seq before the first record that is no earlier than a time. An import may
// have brought earlier ones after that.
func lastBefore(s *replay.Snapshot, since time.Time) (int64, error) {
	for h, err := range headers.Select(s, typedtable.Query{Where: []typedtable.Filter{typedtable.Ge("at", since)}, Limit: 1}) {
		return h.Seq - 1, err
	}
	return s.Head(), nil
}

// beforeTail reads backwards, and returns the seq that the tail comes after.
func (q LogQuery) beforeTail(s *replay.Snapshot, query capability.Query) (int64, error) {
	query.Descending = true
	query.Limit = q.limitInDatabase(q.Tail)
	left := q.Tail
	for r, err := range s.Records(query) {
		if err == nil && q.passes(assemble(r)) {
			left--
		}
		if left == 0 || err != nil {
			return r.Seq - 1, err
		}
	}
	return query.After, nil
}

// passes applies the conditions that the database does not.
func (q LogQuery) passes(r Record) bool {
	if !q.Since.IsZero() && r.At.Before(q.Since) {
		return false
	}
	return q.Grep == nil || r.Kind == "message" && q.Grep.MatchString(r.Text) || slices.ContainsFunc(r.Resources, q.Grep.MatchString)
}

func (q LogQuery) limitInDatabase(limit int) int {
	if limit > 0 && (q.Grep != nil || !q.Since.IsZero()) {
		return 0
	}
	return limit
}

func (b *Bus) follow(ctx context.Context, query capability.Query) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for r, err := range b.store.Follow(ctx, query) {
			if !yield(assemble(r), err) {
				return
			}
		}
	}
}

func (q LogQuery) query() (_ capability.Query, err error) {
	if q.Tail < 0 {
		return capability.Query{}, invalid("tail", "%d is negative; give a number of records", q.Tail)
	}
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
	return capability.Query{Kinds: wanted, After: q.After, Limit: q.limitInDatabase(q.Limit), Where: []capability.Match{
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
