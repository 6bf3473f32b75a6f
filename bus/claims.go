package bus

import (
	"context"
	"slices"
	"time"

	"github.com/refold/refold/replay"
)

// Claim is what to claim.
type Claim struct {
	Agent string
	// Resources is 1 to 32 slash-separated paths or patterns. A claim on src does not cover src/a.go, and
	// one on src/* or src/** does. Only * and ** are special.
	Resources []string
	// TTL is the length of the lease. Zero is no end.
	TTL time.Duration
	// Operation makes the claim idempotent: a retry by the same agent, with the same
	// resources, TTL and Force, returns the first record. That claim may have ended since,
	// which [Bus.Holders] shows. Any other use is a [ReuseError].
	Operation string
	// Force takes the resources from any holder. A pattern in the way is taken away whole.
	Force bool
	// Wait is how long to wait for the resources to come free. It is not for use within a transaction.
	Wait time.Duration
}

// Claim takes all the resources or, with a [ConflictError], none. Claiming what you
// hold renews it. The record's seq is the claim's fencing token.
func (b *Bus) Claim(ctx context.Context, c Claim) (Record, error) {
	if c.TTL < 0 {
		return Record{}, invalid("ttl", "%s is negative; use 0 for no end", c.TTL)
	}
	if c.Wait < 0 || c.Wait > 0 && b.tx != nil {
		return Record{}, invalid("wait", "it cannot be negative, nor within a transaction, which keeps holders from releasing")
	}
	record := Record{Kind: "claim", From: c.Agent, Resources: c.Resources, Operation: c.Operation, Force: c.Force}
	deadline := time.Now().Add(c.Wait)
	for {
		claim, err := b.submit(ctx, record, c.TTL)
		conflicts := Conflicts(err)
		if conflicts == nil || !time.Now().Before(deadline) {
			return claim, err
		}
		if err := b.waitOut(ctx, conflicts[0], deadline); err != nil {
			return Record{}, err
		}
	}
}

// waitOut returns once a holder's claim no longer stands, or at a deadline.
func (b *Bus) waitOut(ctx context.Context, h Holder, deadline time.Time) error {
	if !h.Until.IsZero() && h.Until.Before(deadline) {
		deadline = h.Until
	}
	// A store's clock may differ from the real one, and must not make this spin.
	const shortestWait = 10 * time.Millisecond
	waiting, stop := context.WithTimeout(ctx, max(time.Until(deadline), shortestWait))
	defer stop()
	err := b.until(waiting, []string{heldResources.Name()}, func() (bool, error) {
		holders, err := b.Holders(waiting, h.Resource)
		return !slices.ContainsFunc(holders, func(now Holder) bool { return now.Claim == h.Claim }), err
	})
	if waiting.Err() != nil {
		return ctx.Err()
	}
	return err
}

// Holders returns who holds these resources now, or anything that overlaps one, in order of resource.
// With none named, it returns every holder. A lease that has ended is left out.
func (b *Bus) Holders(ctx context.Context, resources ...string) (holders []Holder, err error) {
	resources, err = each("resources", resources, resourceName)
	if err != nil {
		return nil, err
	}
	err = b.read(ctx, func(s *replay.Snapshot) error {
		holders, err = liveHolders(s, resources)
		return err
	})
	return holders, err
}

func liveHolders(s *replay.Snapshot, resources []string) ([]Holder, error) {
	now := s.Now()
	held, err := holdingsOverlapping(s, resources)
	if len(resources) == 0 {
		held, err = liveHoldings(s, now)
	}
	var holders []Holder
	for _, h := range held.inOrder(nil) {
		if !h.ended(now) {
			holders = append(holders, h.public())
		}
	}
	return holders, err
}
