package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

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

// claimForEdit blocks the edit unless the agent then holds the file.
func (a *app) claimForEdit(ctx context.Context, file string, ttl time.Duration) error {
	resource, err := a.changedResource(file)
	if errors.Is(err, bus.ErrOutsideRoot) {
		return nil
	}
	if err == nil {
		err = a.claimForAtLeast(ctx, resource, ttl)
	}
	if err == nil {
		return nil
	}
	conflicts := bus.Conflicts(err)
	if conflicts == nil {
		return block("%s could not be claimed, so another agent may be editing it: %v", file, err)
	}
	const format = "do not edit %s now: %s\nWork on something else, ask with `agent-bus send %s TEXT --type question`, " +
		"or wait with `agent-bus claim %s --wait 5m`."
	return block(format, resource, listHolders(conflicts), cli.ShellWord(conflicts[0].Agent), cli.ShellPath(file))
}

func listHolders(holders []bus.Holder) string {
	var parts []string
	for _, h := range holders {
		parts = append(parts, fmt.Sprintf("%s holds %q (%s)", h.Agent, h.Resource, timeLeft(h.Until)))
	}
	return strings.Join(parts, "; ")
}

// claimForAtLeast appends nothing if a lease that the agent has already lasts as long.
func (a *app) claimForAtLeast(ctx context.Context, resource string, ttl time.Duration) error {
	agent, err := bus.AgentName(a.agent)
	if err != nil {
		return err
	}
	b, err := a.open(ctx, writes)
	if err != nil {
		return err
	}
	return b.Store().Write(ctx, func(tx *replay.Tx) error {
		holders, err := b.In(tx).Holders(ctx, resource)
		if err != nil {
			return err
		}
		isOthers := func(h bus.Holder) bool { return h.Agent != agent }
		isLonger := func(h bus.Holder) bool { return h.Until.IsZero() || ttl > 0 && h.Until.After(tx.Now().Add(ttl)) }
		if slices.ContainsFunc(holders, isLonger) && !slices.ContainsFunc(holders, isOthers) {
			return nil
		}
		_, err = b.In(tx).Claim(ctx, bus.Claim{Agent: agent, Resources: []string{resource}, TTL: ttl})
		return err
	})
}

func (a *app) releaseAll(ctx context.Context) error {
	b, err := a.open(ctx, writes)
	if err != nil {
		return err
	}
	_, err = b.Release(ctx, bus.Release{Agent: a.agent, All: true})
	return err
}
