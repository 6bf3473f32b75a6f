package bus

import "slices"

// transfer is what a claim or a release asks of the holders.
type transfer struct {
	agent   string
	leaving []string
	// Unless evicting, the agent must hold what leaves, and under claim if that is set.
	evicting bool
	claim    *int64
	arriving []holding
}

func (c Claimed) transfer(agent string, seq int64) transfer {
	t := transfer{agent: agent, leaving: c.Expired, evicting: true, arriving: make([]holding, len(c.Resources))}
	for i, resource := range c.Resources {
		t.arriving[i] = holding{resource, seq, agent, c.Until}
	}
	return t
}

func (r Released) transfer(agent string) transfer {
	return transfer{agent: agent, leaving: r.Resources, evicting: r.Forced, claim: r.Claim}
}

// settle owns which holders leave and which arrive, for a live append and for a
// replay. It consults no clock: the record already lists the leases that had ended.
func (t transfer) settle(held func(resource string) (holding, bool)) (leave []string, arrive []holding, err error) {
	for _, resource := range t.leaving {
		h, found := held(resource)
		if !found || !t.evicting && (h.Owner != t.agent || t.claim != nil && *t.claim != h.Claim) {
			return nil, nil, notHeld(resource, t.agent, h)
		}
	}
	for _, next := range t.arriving {
		if h, found := held(next.Resource); found && h.Owner != t.agent && !slices.Contains(t.leaving, next.Resource) {
			return nil, nil, &ConflictError{h.public()}
		}
	}
	return t.leaving, t.arriving, nil
}
