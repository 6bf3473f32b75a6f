package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/refold/refold/bus"
	"github.com/refold/refold/internal/cli"
)

func (a *app) claim() *cobra.Command {
	var c bus.Claim
	cmd := a.command(verb{
		use:     "claim RESOURCE...",
		short:   "Take resources, all or none",
		example: "claim src/a.go 'docs/**' --ttl 10m --wait 1m --as ann",
		args:    cobra.MinimumNArgs(1),
		needs:   writes | actsForAgent,
	}, func(ctx context.Context, open opener, args []string) (err error) {
		c.Resources, err = a.resources(args)
		if err != nil {
			return err
		}
		c.Agent = a.agent
		return a.append(open, func(b *bus.Bus) (bus.Record, error) {
			claim, err := b.Claim(ctx, c)
			if err == nil {
				a.warnOfFolders(args)
			}
			if err == nil && c.Operation != "" {
				a.warnIfLost(ctx, b, claim)
			}
			return claim, err
		})
	})
	cmd.Flags().DurationVar(&c.TTL, "ttl", time.Hour, "the length of the lease; 0 for no end")
	cmd.Flags().DurationVar(&c.Wait, "wait", 0, "how long to wait for them to come free")
	cmd.Flags().StringVar(&c.Operation, "operation", "", "an `ID` that makes a retry return the first record")
	cmd.Flags().BoolVar(&c.Force, "force", false, "take them from any holder")
	return cmd
}

// warnOfFolders warns of a claim that looks as if it covered more than it does.
func (a *app) warnOfFolders(paths []string) {
	if a.root == "" && a.repository == nil {
		return
	}
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			pattern := cli.ShellPath(filepath.Join(path, "**"))
			a.Warn("covers_less", fmt.Sprintf("a claim on the folder %s does not cover its files; claim %s for that", path, pattern), nil)
		} else if strings.Contains(path, "*") && strings.ContainsAny(path, "{?") {
			a.Warn("covers_less", fmt.Sprintf("in %s only * is special, and braces and ? stand for themselves", path), nil)
		}
	}
}

// withCoveringPattern adds to a refused release the pattern that covers its resource, if one does.
func withCoveringPattern(ctx context.Context, b *bus.Bus, refusal error) error {
	notHeld, _ := errors.AsType[*bus.NotHeldError](refusal)
	if notHeld == nil || notHeld.Agent != "" || notHeld.Resource == "" {
		return refusal
	}
	if holders, _ := b.Holders(ctx, notHeld.Resource); len(holders) > 0 {
		return fmt.Errorf("%w by that name, but %s; release what was claimed", refusal, listHolders(holders))
	}
	return refusal
}

// warnIfStillHeld warns if another of the agent's own claims keeps others from what it has released.
func (a *app) warnIfStillHeld(ctx context.Context, b *bus.Bus, release bus.Record) {
	if len(release.Resources) == 0 {
		return
	}
	holders, _ := b.Holders(ctx, release.Resources...)
	if own := slices.DeleteFunc(holders, func(h bus.Holder) bool { return h.Agent != release.From }); len(own) > 0 {
		message := "others are still kept out, since " + listHolders(own) + "; release that too, and claim again what you still need"
		a.Warn("still_held", message, map[string]any{"seq": release.Seq, "holders": own})
	}
}

// warnIfLost warns if a retry has returned a claim that no longer holds all its resources.
func (a *app) warnIfLost(ctx context.Context, b *bus.Bus, claim bus.Record) {
	holders, err := b.Holders(ctx, claim.Resources...)
	if err != nil {
		a.Warn("claim_unchecked", fmt.Sprintf("claim %d stands, but who holds its resources now is unknown: %v", claim.Seq, err), nil)
		return
	}
	lost := slices.DeleteFunc(slices.Clone(claim.Resources), func(resource string) bool {
		return slices.ContainsFunc(holders, func(h bus.Holder) bool { return h.Resource == resource && h.Claim == claim.Seq })
	})
	if len(lost) > 0 {
		const format = "claim %d no longer holds %s: it has ended, or was released, renewed or taken over; claim again with a new operation id"
		a.Warn("claim_lost", fmt.Sprintf(format, claim.Seq, strings.Join(lost, ", ")), map[string]any{"seq": claim.Seq, "resources": lost})
	}
}

func (a *app) release() *cobra.Command {
	var r bus.Release
	cmd := a.command(verb{
		use:     "release RESOURCE...",
		short:   "Give resources up",
		example: "release src/a.go --as ann",
		args:    cobra.ArbitraryArgs,
		needs:   writes | actsForAgent,
	}, func(ctx context.Context, open opener, args []string) (err error) {
		if len(args) == 0 && !r.All && r.Claim == 0 && r.HeldBy == "" {
			return cli.Usage("give resources, --claim SEQ, --all or --holder NAME --force")
		}
		r.Resources, err = a.resources(args)
		if err != nil {
			return err
		}
		r.Agent = a.agent
		return a.append(open, func(b *bus.Bus) (bus.Record, error) {
			release, err := b.Release(ctx, r)
			if err == nil && release.Seq == 0 && r.HeldBy != "" {
				a.Warn("nothing_held", r.HeldBy+" holds nothing; agent-bus who lists the holders", nil)
			}
			a.warnIfStillHeld(ctx, b, release)
			return release, withCoveringPattern(ctx, b, err)
		})
	})
	cmd.Flags().Int64Var(&r.Claim, "claim", 0, "only while the claim at `SEQ` holds them; with no resources, all that it holds")
	cmd.Flags().BoolVar(&r.Force, "force", false, "remove any holder")
	cmd.Flags().BoolVar(&r.All, "all", false, "everything that you hold")
	cmd.Flags().StringVar(&r.HeldBy, "holder", "", "with --force: everything that `AGENT` holds, as after a crash")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("claim") && r.Claim < 1 {
			return cli.Usage("--claim %d is not a seq", r.Claim)
		}
		return nil
	}
	return cmd
}

func (a *app) holders() *cobra.Command {
	return a.command(verb{
		use:     "holders [RESOURCE...]",
		short:   "List who holds what now, and until when",
		example: "holders src/a.go",
		args:    cobra.ArbitraryArgs,
	}, func(ctx context.Context, open opener, args []string) error {
		resources, err := a.resources(args)
		if err != nil {
			return err
		}
		b, err := open()
		if err != nil {
			return err
		}
		holders, err := b.Holders(ctx, resources...)
		return printTable(a, holders, err, []string{"RESOURCE", "HOLDER", "CLAIM", "UNTIL"}, func(h bus.Holder) []string {
			return []string{h.Resource, h.Agent, fmt.Sprint(h.Claim), leaseEnd(h.Until)}
		})
	})
}

func (a *app) who() *cobra.Command {
	return a.command(verb{
		use:     "who",
		short:   "List the agents, when each was last active, and what each holds",
		example: "who",
		args:    cobra.NoArgs,
	}, func(ctx context.Context, open opener, _ []string) error {
		b, err := open()
		if err != nil {
			return err
		}
		agents, err := b.Who(ctx)
		return printTable(a, agents, err, []string{"AGENT", "LAST ACTIVE", "HOLDS"}, func(agent bus.Agent) []string {
			var holds []string
			for _, h := range agent.Holds {
				holds = append(holds, h.Resource+" ("+timeLeft(h.Until)+")")
			}
			active := fmt.Sprintf("%s (%s ago)", when(agent.LastActive), roughly(time.Since(agent.LastActive)))
			return []string{agent.Name, active, cmp.Or(strings.Join(holds, ", "), "-")}
		})
	})
}
