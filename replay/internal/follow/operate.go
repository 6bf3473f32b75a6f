package follow

import (
	"fmt"
	"slices"

	"github.com/refold/refold/replay/internal/catalog"
)

// This file is what an operator can ask of a subscription, whether or not it is running.

// PassOver has a subscription pass over some records or, with none, the one that it is failing on. It returns their seqs.
func PassOver(session *catalog.Session, name string, seqs []int64) ([]int64, error) {
	position, err := positionOf(session, name)
	if err != nil {
		return nil, err
	}
	failure, err := session.Subscriptions().Failure(name)
	if err != nil {
		return nil, err
	}
	if len(seqs) == 0 && failure == nil {
		return nil, fmt.Errorf("subscription %s is not failing; name the record to pass over", name)
	}
	if len(seqs) == 0 {
		seqs = []int64{failure.Seq}
	}
	for _, seq := range seqs {
		if err := checkAhead(session, name, position, seq); err != nil {
			return nil, err
		}
		p := catalog.Passed{Subscription: name, Seq: seq}
		if failure != nil && failure.Seq == seq {
			p.Cause = failure.Message
		}
		if err := session.PassedOver().Put(p); err != nil {
			return nil, err
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(seqs))), session.PassedOver().Announce()
}

func checkAhead(session *catalog.Session, name string, position catalog.Position, seq int64) error {
	if seq <= position.After() {
		return fmt.Errorf("subscription %s is at %d, so it is past record %d already", name, position.Seq, seq)
	}
	found, err := session.History().Seqs(seq, seq, 1)
	if err == nil && len(found) == 0 {
		return fmt.Errorf("there is no record %d to pass over; the head is %d", seq, session.Head)
	}
	return err
}

// Retry has a subscription try again some records that it passed over or, with none, all of them. It returns their seqs.
func Retry(session *catalog.Session, name string, seqs []int64) ([]int64, error) {
	if _, err := positionOf(session, name); err != nil {
		return nil, err
	}
	list, err := session.PassedOver().Of(name)
	if err != nil {
		return nil, err
	}
	var listed []int64
	for _, p := range list {
		listed = append(listed, p.Seq)
	}
	if len(seqs) == 0 {
		seqs = listed
	}
	for _, seq := range seqs {
		if _, found := slices.BinarySearch(listed, seq); !found {
			return nil, fmt.Errorf("subscription %s has not passed over record %d; the status lists those that it has", name, seq)
		}
		if err := session.PassedOver().Put(catalog.Passed{Subscription: name, Seq: seq, Retry: true}); err != nil {
			return nil, err
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(seqs))), session.PassedOver().Announce()
}

func positionOf(session *catalog.Session, name string) (catalog.Position, error) {
	position, found := session.Subscriptions().Position(name)
	if !found {
		return position, fmt.Errorf("no subscription named %q has run on this store; the status lists those that have", name)
	}
	return position, nil
}
