package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/refold/refold/bus"
	"github.com/refold/refold/capability"
	"github.com/refold/refold/replay"
)

// watch follows an agent's claims through history. So it sees a loss whichever program caused it, and after the
// taker has let go again.
type watch struct {
	Seen int64 // the seq that it has read through
	// Held has what the agent has claimed and not itself released, by resource.
	Held map[string]lease
	// Lost has what the session has yet to be told, by resource.
	Lost map[string]string
}

// lease is the zero lease unless a hook took it. The length of any other was someone's choice.
type lease struct {
	Length time.Duration `json:",omitzero"`
	Until  time.Time     `json:",omitzero"`
}

// hookOperation starts the operation id of a claim that a hook makes.
const hookOperation = "hook-"

func (w *watch) catchUp(ctx context.Context, b *bus.Bus, agent string) error {
	return b.Store().Read(ctx, func(s *replay.Snapshot) error {
		if w.Held == nil || w.Seen > s.Head() {
			return w.start(ctx, b, agent, s.Head())
		}
		return w.readOn(s, agent)
	})
}

func (w *watch) readOn(s *replay.Snapshot, agent string) error {
	if w.Seen == s.Head() {
		return nil
	}
	for r, err := range s.Records(capability.Query{Kinds: []*capability.Kind{bus.Kinds.Claim, bus.Kinds.Release}, After: w.Seen}) {
		if err != nil {
			return err
		}
		w.note(r, agent)
	}
	w.Seen = s.Head()
	return nil
}

func (w *watch) start(ctx context.Context, b *bus.Bus, agent string, head int64) error {
	holders, err := b.Holders(ctx)
	if err != nil {
		return err
	}
	*w = watch{Seen: head, Held: map[string]lease{}, Lost: map[string]string{}}
	for _, h := range holders {
		if h.Agent == agent {
			w.Held[h.Resource] = lease{}
		}
	}
	return nil
}

func (w *watch) note(r capability.Record, agent string) {
	author, _ := bus.Capabilities.Authored.Of(r)
	claim, _ := bus.Capabilities.Claimed.Of(r)
	release, _ := bus.Capabilities.Released.Of(r)
	if author.Sender == agent {
		for _, resource := range claim.Resources {
			w.Held[resource] = leaseOf(claim, r.At)
		}
		for _, resource := range release.Resources {
			delete(w.Held, resource)
		}
		return
	}
	for _, resource := range slices.Concat(claim.Expired, claim.Resources) {
		if _, held := w.Held[resource]; held {
			w.Lost[resource] = fmt.Sprintf("%s took it over, under claim %d", author.Sender, r.Seq)
			delete(w.Held, resource)
		}
	}
	for _, resource := range release.Resources {
		if _, held := w.Held[resource]; held {
			w.Lost[resource] = author.Sender + " released it by force"
			w.Held[resource] = lease{} // Whoever takes it next is news too.
		}
	}
}

func leaseOf(claim bus.Claimed, at time.Time) lease {
	if claim.Until == nil || !strings.HasPrefix(claim.Operation, hookOperation) {
		return lease{}
	}
	return lease{Length: claim.Until.Sub(at), Until: *claim.Until}
}

// dueForRenewal returns the resources whose leases a hook took, and are half over.
func (w *watch) dueForRenewal() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(w.Held)), func(resource string) bool {
		held := w.Held[resource]
		return held.Length == 0 || time.Until(held.Until) > held.Length/2
	})
}

// mayHaveLost reports whether there is news that could be about one of some files.
func (w *watch) mayHaveLost(files []string) bool {
	for resource := range w.Lost {
		if slices.Contains(files, resource) || strings.Contains(resource, "*") {
			return true
		}
	}
	return false
}

// takeNews words the losses, and forgets them. Past a length, the rest wait for the next time.
func (w *watch) takeNews() string {
	const mostBytes = 2000
	text := ""
	for _, resource := range slices.Sorted(maps.Keys(w.Lost)) {
		if len(text) < mostBytes {
			text += fmt.Sprintf("You have lost your claim on %q: %s.\n", resource, w.Lost[resource])
			delete(w.Lost, resource)
		}
	}
	if text == "" {
		return ""
	}
	return text + "Your copy may be stale. Merge that agent's work, and read the file again, before you edit it.\n"
}
