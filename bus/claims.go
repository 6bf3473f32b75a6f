package bus

import (
	"context"
	"time"

	"github.com/refold/refold/replay"
	"github.com/refold/refold/typedtable"
)

// Claim is what to claim.
type Claim struct {
	Agent string
	// Resources is 1 to 32 slash-separated paths. A claim on src does not cover src/a.go.
	Resources []string
	// TTL is the length of the lease. Zero is no end.
	TTL time.Duration
	// Operation makes the claim idempotent: a retry by the same agent, with the same
	// resources, TTL and Force, returns the first record. That claim may have ended since,
	// which [Bus.Holders] shows. Any other use is a [ReuseError].
	Operation string
	// Force takes the resources from any holder.
	Force bool
}

// Claim takes all the resources or, with a [ConflictError], none. Claiming what you
// hold renews it. The record's seq is the claim's fencing token.
func (b *Bus) Claim(ctx context.Context, c Claim) (Record, error) {
	if c.TTL < 0 {
		return Record{}, invalid("ttl", "%s is negative; use 0 for no end", c.TTL)
	}
	return b.submit(ctx, Record{Kind: "claim", From: c.Agent, Resources: c.Resources, Operation: c.Operation, Force: c.Force}, c.TTL)
}

// Release is what to release.
type Release struct {
	Agent     string
	Resources []string
	// All stands for everything that the agent holds, in place of Resources.
	All bool
	// Claim, if set, releases only while that claim holds the resources. With no
	// Resources, it stands for all that it still holds.
	Claim int64
	// Force removes any holder.
	Force bool
}

// Release gives up all the resources or, with a [NotHeldError], none. If All finds
// nothing held, it appends nothing and returns the zero Record.
func (b *Bus) Release(ctx context.Context, r Release) (Record, error) {
	record := Record{Kind: "release", From: r.Agent, Resources: r.Resources, Claim: r.Claim, Force: r.Force}
	if r.All && len(r.Resources) > 0 {
		return Record{}, invalid("resources", "name resources or release all, not both")
	}
	if len(r.Resources) > 0 || !r.All && r.Claim == 0 {
		return b.submit(ctx, record, 0)
	}
	agent, err := agentName("from", r.Agent)
	if err != nil {
		return Record{}, err
	}
	var done Record
	err = b.write(ctx, func(tx *replay.Tx) (err error) {
		theirs := typedtable.Query{Where: []typedtable.Filter{
			typedtable.Eq("owner", agent).If(r.Claim == 0 || !r.Force), typedtable.Eq("claim_seq", r.Claim).If(r.Claim != 0),
		}}
		for h, err := range heldResources.Select(tx, theirs) {
			if err != nil {
				return err
			}
			record.Resources = append(record.Resources, h.Resource)
		}
		if len(record.Resources) > 0 {
			done, err = b.In(tx).submit(ctx, record, 0)
		} else if r.Claim != 0 {
			err = &NotHeldError{By: agent}
		}
		return err
	})
	if err != nil {
		return Record{}, err
	}
	return done, nil
}

// Holders returns who holds these resources now, or any resource if none is named,
// in order of resource. A lease that has ended is left out.
func (b *Bus) Holders(ctx context.Context, resources ...string) (holders []Holder, err error) {
	resources, err = each("resources", resources, resourceName)
	if err != nil {
		return nil, err
	}
	err = b.read(ctx, func(s *replay.Snapshot) error {
		now := s.Now()
		named := typedtable.In("resource", resources...).If(len(resources) > 0)
		for h, err := range heldResources.Select(s, typedtable.Query{Where: []typedtable.Filter{named}}) {
			if err != nil {
				return err
			}
			if !h.ended(now) {
				holders = append(holders, h.public())
			}
		}
		return nil
	})
	return holders, err
}
