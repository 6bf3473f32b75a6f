package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/refold/refold/bus"
	"github.com/refold/refold/internal/cli"
)

// git runs git, and returns the fields of its output, which end in NUL or a line end as the arguments say.
func git(ctx context.Context, args ...string) ([]string, error) {
	out, err := exec.CommandContext(ctx, "git", args...).Output()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		return nil, fmt.Errorf("git %s: %s", strings.Join(args, " "), bytes.TrimSpace(failed.Stderr))
	}
	end := '\n'
	if slices.Contains(args, "-z") {
		end = 0
	}
	return strings.FieldsFunc(string(out), func(r rune) bool { return r == end }), err
}

// guardCommit refuses a commit that changes a file which another agent holds. Git runs it at the top of the worktree.
func (a *app) guardCommit(ctx context.Context) error {
	if a.agent == "" {
		return nil
	}
	if err := a.locateForHook("."); err != nil || a.db == "" {
		return err
	}
	a.takeWorktreesName()
	agent, err := bus.AgentName(a.agent)
	if err != nil {
		return err
	}
	resources, err := a.stagedResources(ctx)
	if err != nil || len(resources) == 0 {
		return err
	}
	b, err := a.open(ctx, writes)
	if err != nil {
		return err
	}
	holders, err := b.Holders(ctx, resources...)
	holders = slices.DeleteFunc(holders, func(h bus.Holder) bool { return h.Agent == agent })
	if err != nil || len(holders) == 0 {
		return err
	}
	message := "this commit changes files that others hold: " + listHolders(holders) +
		". Leave them out of it, or ask the holder to release them"
	refusal := &cli.Failure{Code: "conflict", Message: message, Facts: map[string]any{}}
	a.describeHolders(refusal, holders...)
	return refusal
}

func (a *app) stagedResources(ctx context.Context) ([]string, error) {
	top, err := git(ctx, "rev-parse", "--show-toplevel")
	if err != nil {
		return nil, err
	}
	diff := []string{"diff", "--cached", "--name-only", "--no-renames", "--no-relative", "-z"}
	staged, err := git(ctx, diff...)
	if err != nil {
		return nil, err
	}
	// What a merge takes as it is from the other branch is not this agent's change.
	if unlikeMerged, err := git(ctx, append(diff, "MERGE_HEAD", "--")...); err == nil {
		staged = slices.DeleteFunc(staged, func(path string) bool { return !slices.Contains(unlikeMerged, path) })
	}
	var resources []string
	for _, path := range staged {
		resource, err := a.changedResource(filepath.Join(top[0], path))
		if invalid, _ := errors.AsType[*bus.InvalidError](err); invalid != nil && invalid.Field == "resources" {
			continue // No one can hold a path that is outside, or that is no resource's name.
		}
		if err != nil {
			return nil, err
		}
		resources = append(resources, resource)
	}
	return resources, nil
}
