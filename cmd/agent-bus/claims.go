package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/refold/refold/bus"
	"github.com/refold/refold/internal/cli"
)

// resources applies --root.
func (a *app) resources(args []string) (_ []string, err error) {
	for i := 0; a.root != "" && i < len(args) && err == nil; i++ {
		args[i], err = bus.FileResource(a.root, args[i])
	}
	return args, err
}

func (a *app) claim() *cobra.Command {
	var c bus.Claim
	cmd := a.verb("claim RESOURCE...", "Take resources, all or none", "claim src/a.go src/b.go --ttl 10m --as ann",
		cobra.MinimumNArgs(1), writes|actsForAgent, func(ctx context.Context, open opener, args []string) (err error) {
			if c.Resources, err = a.resources(args); err != nil {
				return err
			}
			c.Agent = a.agent
			return a.append(open, func(b *bus.Bus) (bus.Record, error) { return b.Claim(ctx, c) })
		})
	cmd.Flags().DurationVar(&c.TTL, "ttl", time.Hour, "the length of the lease; 0 for no end")
	cmd.Flags().StringVar(&c.Operation, "operation", "", "an `ID` that makes a retry return the first record")
	cmd.Flags().BoolVar(&c.Force, "force", false, "take them from any holder")
	return cmd
}

func (a *app) release() *cobra.Command {
	var r bus.Release
	cmd := a.verb("release RESOURCE...", "Give resources up", "release src/a.go --as ann", cobra.ArbitraryArgs, writes|actsForAgent, func(ctx context.Context, open opener, args []string) (err error) {
		if len(args) == 0 && !r.All && r.Claim == 0 {
			return cli.Usage("give resources, --claim SEQ or --all")
		}
		if r.Resources, err = a.resources(args); err != nil {
			return err
		}
		r.Agent = a.agent
		return a.append(open, func(b *bus.Bus) (bus.Record, error) { return b.Release(ctx, r) })
	})
	cmd.Flags().Int64Var(&r.Claim, "claim", 0, "only while the claim at `SEQ` holds them; with no resources, all that it holds")
	cmd.Flags().BoolVar(&r.Force, "force", false, "remove any holder")
	cmd.Flags().BoolVar(&r.All, "all", false, "everything that you hold")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("claim") && r.Claim < 1 {
			return cli.Usage("--claim %d is not a seq", r.Claim)
		}
		return nil
	}
	return cmd
}

func (a *app) holders() *cobra.Command {
	return a.verb("holders [RESOURCE...]", "List who holds what now, and until when", "holders src/a.go", cobra.ArbitraryArgs, 0, func(ctx context.Context, open opener, args []string) error {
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
			return []string{h.Resource, h.Agent, fmt.Sprint(h.Claim), when(h.Until)}
		})
	})
}
