package main

import (
	"cmp"
	"errors"

	"github.com/refold/refold/bus"
	"github.com/refold/refold/capability"
	"github.com/refold/refold/internal/cli"
	"github.com/refold/refold/replay"
)

// explain gives the bus's refusals their codes and facts.
func (a *app) explain(err error) *cli.Failure {
	if _, ok := errors.AsType[*capability.RecordError](err); ok {
		return nil // A replay met it, so history is at fault, and not this call.
	}
	f := &cli.Failure{Exit: cli.ExitFailed, Message: err.Error(), Facts: map[string]any{}}
	if conflicts := bus.Conflicts(err); conflicts != nil {
		f.Code = "conflict"
		a.describeHolders(f, conflicts...)
	} else if e, ok := errors.AsType[*bus.NotHeldError](err); ok {
		f.Code = "not_held"
		a.describeHolders(f, e.Holder)
	} else if e, ok := errors.AsType[*bus.ReuseError](err); ok {
		f.Code = "reused"
		f.Facts = map[string]any{"field": e.Field, "value": e.Value, "seq": e.Seq}
	} else if e, ok := errors.AsType[*bus.InvalidError](err); ok {
		f.Code = "invalid"
		f.Facts["field"] = e.Field
	} else if e, ok := errors.AsType[*replay.OtherTablesError](err); ok {
		f.Code = "other_tables"
		f.Message += " with --accept " + cli.ShellList(e.Tables)
		f.Facts["tables"] = e.Tables
	}
	if e, ok := errors.AsType[*bus.ImportError](err); ok {
		f.Exit = cli.ExitFailed
		f.Code = cmp.Or(f.Code, "invalid")
		f.Facts["line"] = e.Line
		f.Facts["field"] = e.Field
	}
	if f.Code == "" {
		return nil
	}
	return f
}

// describeHolders makes a failure the answer no, with what is known of the first holder.
func (a *app) describeHolders(f *cli.Failure, holders ...bus.Holder) {
	if !a.JSON {
		f.Message = withLeaseEnds(f.Message, holders...)
	}
	if len(holders) > 1 {
		f.Facts["conflicts"] = holders
	}
	h := holders[0]
	f.Exit = cli.ExitNo
	f.Facts["resource"] = h.Resource
	if h.Agent != "" {
		f.Facts["holder"] = h.Agent
		f.Facts["claim"] = h.Claim
	}
	if !h.Until.IsZero() {
		f.Facts["until"] = h.Until
	}
}
