package main

import (
	"cmp"
	"errors"

	"github.com/refold/refold/bus"
	"github.com/refold/refold/capability"
	"github.com/refold/refold/internal/cli"
)

// explain gives the bus's refusals their codes and facts.
func explain(err error) *cli.Failure {
	f := &cli.Failure{Exit: cli.ExitFailed, Message: err.Error(), Facts: map[string]any{}}
	holder := func(code string, h bus.Holder) {
		if f.Exit, f.Code, f.Facts["resource"] = cli.ExitNo, code, h.Resource; h.Agent != "" {
			f.Facts["holder"], f.Facts["claim"] = h.Agent, h.Claim
		}
		if !h.Until.IsZero() {
			f.Facts["until"] = h.Until
		}
	}
	if _, ok := errors.AsType[*capability.RecordError](err); ok {
		return nil // A replay met it, so history is at fault, and not this call.
	} else if e, ok := errors.AsType[*bus.ConflictError](err); ok {
		holder("conflict", e.Holder)
	} else if e, ok := errors.AsType[*bus.NotHeldError](err); ok {
		holder("not_held", e.Holder)
	} else if e, ok := errors.AsType[*bus.ReuseError](err); ok {
		f.Code, f.Facts["field"], f.Facts["value"], f.Facts["seq"] = "reused", e.Field, e.Value, e.Seq
	} else if e, ok := errors.AsType[*bus.InvalidError](err); ok {
		f.Code, f.Facts["field"] = "invalid", e.Field
	}
	if e, ok := errors.AsType[*bus.ImportError](err); ok {
		f.Exit, f.Code, f.Facts["line"], f.Facts["field"] = cli.ExitFailed, cmp.Or(f.Code, "invalid"), e.Line, e.Field
	}
	if f.Code == "" {
		return nil
	}
	return f
}
