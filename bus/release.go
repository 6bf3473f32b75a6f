package bus

import (
	"cmp"
	"context"

	"github.com/refold/refold/replay"
	"github.com/refold/refold/typedtable"
)

// Release is what to release.
type Release struct {
	Agent string
	// Resources names each as it was claimed. A pattern releases only that pattern.
	Resources []string
	// All stands for everything that the agent holds, in place of Resources.
	All bool
	// Claim, if set, releases only while that claim holds the resources. With no
	// Resources, it stands for all that it still holds.
	Claim int64
	// Force removes any holder.
	Force bool
	// HeldBy stands for everything that another agent holds, in place of Resources. It needs Force.
	HeldBy string
}

// Release gives up all the resources or, with a [NotHeldError], none. If All or HeldBy finds
// nothing held, it appends nothing and returns the zero Record.
func (b *Bus) Release(ctx context.Context, r Release) (Record, error) {
	record := Record{Kind: "release", From: r.Agent, Resources: r.Resources, Claim: r.Claim, Force: r.Force}
	everything := r.All || r.HeldBy != ""
	switch {
	case everything && len(r.Resources) > 0:
		return Record{}, invalid("resources", "name resources or release all, not both")
	case r.HeldBy != "" && !r.Force:
		return Record{}, invalid("holder", "releasing another agent's claims must be forced")
	case len(r.Resources) > 0 || !everything && r.Claim == 0:
		return b.submit(ctx, record, 0)
	}
	agent, err := agentName("from", r.Agent)
	if err != nil {
		return Record{}, err
	}
	owner, err := agentName("holder", cmp.Or(r.HeldBy, agent))
	if err != nil {
		return Record{}, err
	}
	anyOwner := r.Claim != 0 && r.Force && r.HeldBy == ""
	theirs := typedtable.Query{Where: []typedtable.Filter{
		typedtable.Eq("owner", owner).If(!anyOwner), typedtable.Eq("claim_seq", r.Claim).If(r.Claim != 0),
	}}
	var done Record
	err = b.write(ctx, func(tx *replay.Tx) (err error) {
		for h, err := range heldResources.Select(tx, theirs) {
			if err != nil {
				return err
			}
			record.Resources = append(record.Resources, h.Resource)
		}
		if len(record.Resources) > 0 {
			done, err = b.In(tx).submit(ctx, record, 0)
		} else if r.Claim != 0 {
			err = &NotHeldError{By: owner}
		}
		return err
	})
	if err != nil {
		return Record{}, err
	}
	return done, nil
}
