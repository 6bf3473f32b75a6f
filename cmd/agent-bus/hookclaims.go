package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/refold/refold/bus"
	"github.com/refold/refold/internal/cli"
	"github.com/refold/refold/replay"
)

// This file is what a hook does with claims.

// changedResource is resource for a file that is being changed. A root is often set once for agents in
// many worktrees, and a file in another of those must not pass for one outside.
func (a *app) changedResource(file string) (string, error) {
	resource, err := a.resource(file)
	if a.root == "" || !errors.Is(err, bus.ErrOutsideRoot) {
		return resource, err
	}
	if repository, found := findRepository(a.root); found {
		if _, err := a.resource(repository.worktree); err == nil { // The root is the whole worktree.
			return repository.resource(file)
		}
	}
	return resource, err
}

// editedResources leaves out the files that are outside the repository.
func (a *app) editedResources(files []string) (resources []string, _ error) {
	for _, file := range files {
		resource, err := a.changedResource(file)
		if errors.Is(err, bus.ErrOutsideRoot) {
			continue
		}
		if err != nil {
			return nil, err
		}
		resources = append(resources, resource)
	}
	return resources, nil
}

// claimForEdit blocks the edit unless the agent then holds its files, and knows that it had lost any of them.
func (h *hookCall) claimForEdit(ctx context.Context) error {
	if h.session.Watch.mayHaveLost(h.resources) {
		return block("this edit was not made.\n%sThen try again.", h.session.Watch.takeNews())
	}
	var wanted int
	err := h.bus.Store().Write(ctx, func(tx *replay.Tx) error {
		for wanted = range h.resources {
			if err := h.claimForAtLeast(ctx, tx, h.resources[wanted], h.ttl); err != nil {
				return err
			}
		}
		return nil
	})
	conflicts := bus.Conflicts(err)
	if conflicts == nil {
		return err
	}
	const format = "do not edit %s now: %s\nWork on something else, or ask with `agent-bus send %s TEXT --type question` " +
		"and then wait with `agent-bus claim %s --wait 5m`."
	resource := h.resources[wanted]
	file := slices.IndexFunc(h.event.files, func(file string) bool { return strings.HasSuffix(file, resource) })
	return block(format, resource, listHolders(conflicts), cli.ShellWord(conflicts[0].Agent), cli.ShellPath(h.event.files[max(file, 0)]))
}

// keepClaims learns what has become of the agent's claims, and renews those that hooks made. So they last while
// it works, and end by themselves if it stops.
func (h *hookCall) keepClaims(ctx context.Context) error {
	w := &h.session.Watch
	if err := w.catchUp(ctx, h.bus, h.session.Agent); err != nil {
		return err
	}
	if len(w.dueForRenewal()) == 0 {
		return nil
	}
	return h.bus.Store().Write(ctx, func(tx *replay.Tx) error {
		if err := w.readOn(&tx.Snapshot, h.session.Agent); err != nil { // It may just have released one.
			return err
		}
		for _, resource := range w.dueForRenewal() {
			if err := h.claimForAtLeast(ctx, tx, resource, w.Held[resource].Length); err != nil && bus.Conflicts(err) == nil {
				return err
			}
		}
		return nil
	})
}

func listHolders(holders []bus.Holder) string {
	var parts []string
	for _, h := range holders {
		parts = append(parts, fmt.Sprintf("%s holds %q (%s)", h.Agent, h.Resource, timeLeft(h.Until)))
	}
	return strings.Join(parts, "; ")
}

// claimForAtLeast appends nothing if a lease that the agent has already lasts as long.
func (h *hookCall) claimForAtLeast(ctx context.Context, tx *replay.Tx, resource string, ttl time.Duration) error {
	b, agent := h.bus.In(tx), h.session.Agent
	holders, err := b.Holders(ctx, resource)
	if err != nil {
		return err
	}
	isOthers := func(h bus.Holder) bool { return h.Agent != agent }
	isLonger := func(h bus.Holder) bool { return h.Until.IsZero() || ttl > 0 && h.Until.After(tx.Now().Add(ttl)) }
	if slices.ContainsFunc(holders, isLonger) && !slices.ContainsFunc(holders, isOthers) {
		return nil
	}
	operation := hookOperation + uuid.Must(uuid.NewV7()).String()
	_, err = b.Claim(ctx, bus.Claim{Agent: agent, Resources: []string{resource}, TTL: ttl, Operation: operation})
	return err
}

// activeChannel has each agent from the start of its session to the end.
const activeChannel = "#active"

// setActive appends only a change, since run and a hook both see a session start and end.
func setActive(ctx context.Context, b *bus.Bus, agent string, wanted bool) error {
	channels, err := b.Channels(ctx)
	isActive := slices.ContainsFunc(channels, func(c bus.Channel) bool { return c.Name == activeChannel && slices.Contains(c.Members, agent) })
	if err != nil || isActive == wanted {
		return err
	}
	change := b.Leave
	if wanted {
		change = b.Join
	}
	_, err = change(ctx, agent, activeChannel)
	return err
}

// depart releases all that some agents hold, and takes them off the channel of those that are active.
func depart(ctx context.Context, b *bus.Bus, agents []string) error {
	for _, agent := range agents {
		if _, err := b.Release(ctx, bus.Release{Agent: agent, All: true}); err != nil {
			return err
		}
		if err := setActive(ctx, b, agent, false); err != nil {
			return err
		}
	}
	return nil
}
