package replaycli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/refold/refold/internal/cli"
	"github.com/refold/refold/replay"
)

func (r *rebuild) showStatus(ctx context.Context, store *replay.Store) error {
	status, err := store.Status(ctx)
	if err != nil {
		return err
	}
	if len(r.only) > 0 {
		status.Projections, err = chooseStatuses(status.Projections, r.only)
		if err != nil {
			return err
		}
	}
	r.metrics.addStatus(status)
	err = r.finishReports(nil)
	outOfDate := func(p replay.ProjectionStatus) bool { return p.State != replay.Current && p.State != replay.Retired }
	failing := len(r.only) == 0 && slices.ContainsFunc(status.Subscriptions, func(s replay.SubscriptionStatus) bool { return s.Error != "" })
	needsAttention := slices.ContainsFunc(status.Projections, outOfDate) || failing || countUnfinished(status) > 0 || len(status.Problems) > 0
	if needsAttention || !r.quiet {
		err = cmp.Or(err, r.printStatus(status))
	}
	if needsAttention {
		return cmp.Or(err, cli.ErrNo)
	}
	return err
}

func (r *rebuild) printStatus(status replay.Status) error {
	if r.JSON {
		return cli.WriteJSON(cli.Stdout, struct {
			replay.Status
			timedFacts
		}{status, r.facts()})
	}
	out := cli.NewTable(cli.Stdout)
	out.Row("PROJECTION", "STATE", "POSITION", "WHY")
	for _, p := range status.Projections {
		out.Row(p.Name, string(p.State), strconv.FormatInt(p.Position, 10), explainState(p))
	}
	if len(status.Subscriptions) > 0 {
		out.Row("SUBSCRIPTION", "STATE", "POSITION", "LAST ERROR")
	}
	for _, s := range status.Subscriptions {
		state := "current"
		if s.Error != "" {
			state = "failing"
		} else if s.Position < status.Head {
			state = "behind"
		}
		out.Row(s.Name, state, strconv.FormatInt(s.Position, 10), cmp.Or(s.Error, "-"))
	}
	out.Row(fmt.Sprintf("the head is %d", status.Head))
	for _, line := range describePassed(status) {
		out.Row(line)
	}
	for _, p := range status.Problems {
		out.Row(p.Detail + "; --if-stale restores them")
	}
	for _, warning := range warnings(status.UnknownKinds, nil) {
		out.Row("warning: " + warning)
	}
	for _, e := range status.Erasures {
		erased := strings.Join(e.Capabilities, ", ")
		out.Row(fmt.Sprintf("erased %s of records %s%s: %s", erased, cli.BriefSeqs(e.Seqs), describeTime(e.At), e.Reason))
		if e.Unfinished {
			out.Row("that erasure is unfinished: the old bytes may still be in the file; run it again")
		}
	}
	if len(status.Skipped) > 0 {
		out.Row("skipped records: " + cli.BriefSeqs(status.Skipped))
	}
	return out.Flush()
}

func countUnfinished(status replay.Status) (erasures int64) {
	for _, e := range status.Erasures {
		if e.Unfinished {
			erasures++
		}
	}
	return erasures
}

func explainState(p replay.ProjectionStatus) string {
	tables := strings.Join(p.Tables, ", ")
	switch {
	case p.State == replay.Retired && isKept(p):
		return p.Reason + "; once that has stopped for good, --drop removes " + tables
	case p.State == replay.Retired:
		return p.Reason + "; if no other build does, --drop removes " + tables
	case isKept(p):
		return strings.TrimPrefix(p.Reason+"; a later build has the declared tables, and this one works in "+tables, "; ")
	}
	return cmp.Or(p.Reason, "-")
}

// isKept reports whether a projection's tables are those kept for a superseded build.
func isKept(p replay.ProjectionStatus) bool {
	return slices.ContainsFunc(p.Tables, func(table string) bool { return strings.HasPrefix(table, "refold_kept_") })
}

// chooseStatuses keeps the projections that are named, or else that own a table which is.
func chooseStatuses(all []replay.ProjectionStatus, only []string) ([]replay.ProjectionStatus, error) {
	var known, chosen []string
	for _, p := range all {
		known = append(known, p.Name)
	}
	for _, name := range only {
		i := slices.Index(known, name)
		if i < 0 {
			i = slices.IndexFunc(all, func(p replay.ProjectionStatus) bool { return slices.Contains(p.Tables, name) })
		}
		if i < 0 {
			return nil, fmt.Errorf("there is no projection %q; choose from %s", name, strings.Join(known, ", "))
		}
		chosen = append(chosen, known[i])
	}
	return slices.DeleteFunc(all, func(p replay.ProjectionStatus) bool { return !slices.Contains(chosen, p.Name) }), nil
}
