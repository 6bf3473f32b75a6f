package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/refold/refold/bus"
)

// warnIfUnheard warns of a message that no one may ever read, as when its target is misspelt.
func (a *app) warnIfUnheard(ctx context.Context, b *bus.Bus, sent bus.Record) {
	if hasAudience(ctx, b, sent) {
		return
	}
	code, message := "unknown_agent", fmt.Sprintf("message %d was sent, but %s has never been seen on this bus", sent.Seq, sent.To)
	if strings.HasPrefix(sent.To, "#") {
		code, message = "empty_channel", fmt.Sprintf("message %d was sent, but no one else is in %s, so it reached no one", sent.Seq, sent.To)
	}
	facts := map[string]any{"seq": sent.Seq, "to": sent.To}
	if nearest := nearestTarget(ctx, b, sent); nearest != "" {
		message += "; the nearest name is " + nearest
		facts["nearest"] = nearest
	}
	a.Warn(code, message, facts)
}

func hasAudience(ctx context.Context, b *bus.Bus, sent bus.Record) bool {
	if strings.HasPrefix(sent.To, "#") {
		return len(sent.Recipients) > 0
	}
	for _, err := range b.Log(ctx, bus.LogQuery{From: sent.To, Limit: 1}) {
		return err == nil
	}
	return false
}

// nearestTarget returns the other agent, or the channel with members, whose name is most like a
// message's target. It returns "" if there is none, or if they cannot be read.
func nearestTarget(ctx context.Context, b *bus.Bus, sent bus.Record) string {
	var names []string
	agents, _ := b.Who(ctx)
	for _, agent := range agents {
		if !strings.HasPrefix(sent.To, "#") || sent.To == "#"+agent.Name {
			names = append(names, agent.Name)
		}
	}
	channels, _ := b.Channels(ctx)
	for _, channel := range channels {
		if len(channel.Members) > 0 {
			names = append(names, channel.Name)
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == sent.To || name == sent.From })
	if len(names) == 0 {
		return ""
	}
	return slices.MinFunc(names, func(x, y string) int {
		return levenshtein.ComputeDistance(x, sent.To) - levenshtein.ComputeDistance(y, sent.To)
	})
}
