package bus

import (
	"cmp"
	"slices"
	"time"

	"github.com/refold/refold/replay"
	"github.com/refold/refold/typedtable"
)

// source says where a record comes from. The zero source is a live call.
type source struct {
	imported bool
	missing  gaps // what its file has left out so far
}

// decide applies the bus's rules to a normalised record, fills in whatever depends
// on the clock or on who is present, and appends it. A live call and an import both
// come through here.
func decide(tx *replay.Tx, r *Record, from source) (err error) {
	if r.Seq != 0 && r.Seq <= tx.Head() {
		return invalid("seq", "%d is not above the head, %d; seqs must rise", r.Seq, tx.Head())
	}
	if r.At.IsZero() {
		r.At = tx.Now()
	}
	switch r.Kind {
	case "message":
		err = decideMessage(tx, r, from.missing)
	case "claim":
		err = decideClaim(tx, r, from)
	case "release":
		err = decideRelease(tx, r)
	case "read":
		if r.Through > tx.Head() && !from.missing.has(r.Through) {
			err = invalid("through", "%d is past the head, %d", r.Through, tx.Head())
		}
	}
	if err == nil {
		r.Seq, err = tx.Append(r.stored())
	}
	return err
}

func decideMessage(tx *replay.Tx, r *Record, missing gaps) (err error) {
	if r.Key != "" {
		if first, used, err := publicationKeys.Get(tx, senderKey{r.From, r.Key}); err != nil {
			return err
		} else if used {
			return &ReuseError{"key", r.Key, first.Seq}
		}
	}
	for _, seq := range r.Answers {
		if _, found, err := identities.Get(tx, seq); err != nil || !found && !missing.has(seq) {
			return cmp.Or(err, invalid("answers", "there is no message %d", seq))
		}
	}
	if r.Recipients == nil {
		r.Recipients, err = audience(tx, r.From, r.To)
		if err != nil {
			return err
		}
	}
	if len(r.Recipients) > maxRecipients {
		return invalid("recipients", "there are %d, over the limit of 10,000 recipients", len(r.Recipients))
	}
	for _, name := range r.Mentions {
		if !slices.Contains(r.Recipients, name) {
			return invalid("mentions", "%s is not a recipient", name)
		}
	}
	if r.Mentions == nil {
		r.Mentions = mentioned(r.Text, r.Recipients)
	}
	return nil
}

func audience(tx *replay.Tx, sender, target string) ([]string, error) {
	if !isChannel(target) {
		return []string{target}, nil
	}
	agents := []string{}
	for m, err := range channelMembers.Select(tx, typedtable.Query{Where: []typedtable.Filter{typedtable.Eq("channel", target)}}) {
		if err != nil {
			return nil, err
		}
		if m.Agent != sender {
			agents = append(agents, m.Agent)
		}
	}
	return agents, nil
}

func decideClaim(tx *replay.Tx, r *Record, from source) error {
	first, used, err := claimOperations.Get(tx, r.Operation)
	if err != nil {
		return err
	}
	if used {
		return &ReuseError{"operation", r.Operation, first.Seq}
	}
	if from.imported {
		return decideImportedClaim(tx, r, from.missing)
	}
	held, err := holdingsOverlapping(tx, r.Resources)
	if err != nil {
		return err
	}
	var conflicts []Holder
	r.Expired = []string{}
	for _, h := range held.inOrder(r.Resources) {
		isOwn := h.Owner == r.From
		switch {
		case isOwn && !slices.Contains(r.Resources, h.Resource):
			// An agent's own claims may overlap.
		case r.evicts(h):
			r.Expired = append(r.Expired, h.Resource)
		case !isOwn:
			conflicts = append(conflicts, h.public())
		}
	}
	return refuseClaim(conflicts)
}

// evicts reports whether a claim removes a holder that is in its way.
func (r *Record) evicts(h holding) bool { return r.Force || h.ended(r.At) }

// decideImportedClaim lets patterns overlap, as they may in a history from the first release, which
// took them for plain names.
func decideImportedClaim(tx *replay.Tx, r *Record, missing gaps) error {
	held, err := holdingsOf(tx, distinct(slices.Concat(r.Resources, r.Expired)))
	if err != nil {
		return err
	}
	for _, resource := range r.Expired {
		h, found := held[resource]
		isInTheWay := slices.ContainsFunc(r.Resources, func(wanted string) bool { return overlap(wanted, resource) })
		// A missing record may have renewed the lease, with an earlier end.
		if !found || !isInTheWay || !r.evicts(h) && !missing.anyAfter(h.Claim) {
			const rule = "must be among the claim's resources or overlap one, and be held under a lease that has ended or that the claim forces"
			return invalid("expired", "%q %s", resource, rule)
		}
	}
	if r.Expired == nil {
		r.Expired = slices.DeleteFunc(slices.Clone(r.Resources), func(resource string) bool {
			h, found := held[resource]
			return !found || !r.evicts(h)
		})
	}
	_, _, err = r.claimed().transfer(r.From, 0).settle(held.get)
	return err
}

func decideRelease(tx *replay.Tx, r *Record) error {
	held, err := holdingsOf(tx, r.Resources)
	if err == nil {
		_, _, err = r.released().transfer(r.From).settle(held.get)
	}
	return err
}

// repeats reports whether r asks for just what first did.
func (r *Record) repeats(first Record) bool {
	return r.From == first.From && r.To == first.To && r.Type == first.Type && (r.Text == first.Text || first.Text == redacted) &&
		sameSet(r.Answers, first.Answers) && sameSet(r.Resources, first.Resources) &&
		r.Force == first.Force && r.lease() == first.lease()
}

// lease returns the length of a claim's lease, or -1 if it has no end.
func (r *Record) lease() time.Duration {
	if r.Until.IsZero() {
		return -1
	}
	return r.Until.Sub(r.At)
}

func sameSet[T cmp.Ordered](a, b []T) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}
