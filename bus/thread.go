package bus

import (
	"cmp"
	"context"
	"slices"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/typedtable"
)

// Thread returns the conversation that a message belongs to, oldest first: every
// message that answers connect it to, in either direction.
func (b *Bus) Thread(ctx context.Context, seq int64) (thread []Record, err error) {
	const step = 256 // messages looked at together
	seen, queue := map[int64]bool{seq: true}, []int64{seq}
	meet := func(others ...int64) {
		for _, other := range others {
			if !seen[other] {
				seen[other] = true
				queue = append(queue, other)
			}
		}
	}
	err = b.read(ctx, func(s *replay.Snapshot) error {
		for len(queue) > 0 {
			next := queue[:min(step, len(queue))]
			queue = queue[len(next):]
			for r, err := range s.Records(capability.Query{Seqs: next, Kinds: []*capability.Kind{messageKind}, Limit: step}) {
				if err != nil {
					return err
				}
				thread = append(thread, assemble(r))
				meet(rowOf(answering, r).Answers...)
			}
			for a, err := range answeredSource.Select(s, typedtable.Query{Where: []typedtable.Filter{typedtable.In("original", next...)}}) {
				if err != nil {
					return err
				}
				meet(a.Seq)
			}
		}
		return nil
	})
	if err != nil || len(thread) == 0 {
		return nil, cmp.Or(err, invalid("seq", "there is no message %d", seq))
	}
	slices.SortFunc(thread, func(a, b Record) int { return cmp.Compare(a.Seq, b.Seq) })
	return thread, nil
}

// Find returns the seqs of the messages with an id, in order. Imported ids need not
// be unique.
func (b *Bus) Find(ctx context.Context, id string) (seqs []int64, err error) {
	if err := checkID("id", id); err != nil {
		return nil, err
	}
	err = b.read(ctx, func(s *replay.Snapshot) error {
		for m, err := range identities.Select(s, typedtable.Query{Where: []typedtable.Filter{typedtable.Eq("message_id", id)}}) {
			if err != nil {
				return err
			}
			seqs = append(seqs, m.Seq)
		}
		return nil
	})
	return seqs, err
}
