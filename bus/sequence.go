package bus

import (
	"context"
	"iter"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/replay"
)

// This file reads records as sequences, in which an error comes last.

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

func collect[T any](seq iter.Seq2[T, error]) (all []T, _ error) {
	for item, err := range seq {
		if err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, nil
}

// filterAndLimit keeps the records that are wanted, up to a limit unless that is zero.
func filterAndLimit(limit int, records iter.Seq2[Record, error], wanted func(Record) bool) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		left := limit
		for r, err := range records {
			if err == nil && !wanted(r) {
				continue
			}
			left--
			if !yield(r, err) || left == 0 {
				return
			}
		}
	}
}
