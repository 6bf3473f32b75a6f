package bus

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/refold/refold/replay"
)

// Bus is an open bus. It is safe for concurrent use, unless it came from [Bus.In].
type Bus struct {
	store *replay.Store
	tx    *replay.Tx
}

// Open opens the bus at target, as replay.Open does with [Schema].
func Open(ctx context.Context, target string, options replay.Options) (*Bus, error) {
	store, err := replay.Open(ctx, target, Schema(), options)
	if err != nil {
		return nil, err
	}
	return New(store), nil
}

// New returns the bus in a store whose schema extends [Schema].
func New(store *replay.Store) *Bus { return &Bus{store: store} }

// Store returns the bus's store, to rebuild, compare, watch or query it.
func (b *Bus) Store() *replay.Store { return b.store }

// Close closes the bus's store.
func (b *Bus) Close() error { return b.store.Close() }

// In returns the bus as part of a write transaction of its store, so that several
// calls, and the caller's own writes, commit together. A refusal leaves the
// transaction usable, but return an error of Import. Do not Wait or Follow in it.
func (b *Bus) In(tx *replay.Tx) *Bus { return &Bus{b.store, tx} }

func (b *Bus) write(ctx context.Context, fn func(*replay.Tx) error) error {
	if b.tx != nil {
		return fn(b.tx)
	}
	return b.store.Write(ctx, fn)
}

func (b *Bus) read(ctx context.Context, fn func(*replay.Snapshot) error) error {
	if b.tx != nil {
		return fn(&b.tx.Snapshot)
	}
	return b.store.Read(ctx, fn)
}

// submit appends a record, with a lease of ttl if that is not zero. A retry gets
// the first record.
func (b *Bus) submit(ctx context.Context, r Record, ttl time.Duration) (Record, error) {
	if err := r.normalise(); err != nil {
		return Record{}, err
	}
	err := b.write(ctx, func(tx *replay.Tx) error {
		r.At = tx.Now()
		if ttl > 0 {
			r.Until = r.At.Add(ttl).Truncate(time.Microsecond)
		}
		refusal := decide(tx, &r, source{})
		reuse, reused := errors.AsType[*ReuseError](refusal)
		if !reused {
			return refusal
		}
		stored, _, err := tx.Record(reuse.Seq)
		if first := assemble(stored); err == nil && r.repeats(first) {
			r = first
			return nil
		}
		return cmp.Or(err, refusal)
	})
	if err != nil {
		return Record{}, err
	}
	return r, nil
}

// Message is what to send.
type Message struct {
	From string
	// To is an agent or a #channel. Nobody has to register first.
	To   string
	Text string
	// Type is Info if left out.
	Type Type
	// Answers lists earlier messages, by seq.
	Answers []int64
	// Key makes the send idempotent: the same sender, key and content return the
	// first record, and other content is a [ReuseError].
	Key string
}

// Send sends a message to its target, or to the channel's members but the sender.
func (b *Bus) Send(ctx context.Context, m Message) (Record, error) {
	return b.submit(ctx, Record{Kind: "message", From: m.From, To: m.To, Text: m.Text, Type: m.Type, Answers: m.Answers, Key: m.Key}, 0)
}

// Join makes an agent a member of a channel. A second join changes nothing.
func (b *Bus) Join(ctx context.Context, agent, channel string) (Record, error) {
	return b.submit(ctx, Record{Kind: "join", From: agent, To: channel}, 0)
}

// Leave ends an agent's membership of a channel, if it has one.
func (b *Bus) Leave(ctx context.Context, agent, channel string) (Record, error) {
	return b.submit(ctx, Record{Kind: "leave", From: agent, To: channel}, 0)
}

// MarkRead marks everything through a seq as read. The mark never moves back, and
// cannot pass the head.
func (b *Bus) MarkRead(ctx context.Context, agent string, through int64) (Record, error) {
	return b.submit(ctx, Record{Kind: "read", From: agent, Through: through}, 0)
}
