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
	var names []string
	for _, p := range status.Projections {
		names = append(names, p.Name)
	}
	for _, name := range r.only {
		if !slices.Contains(names, name) {
			return fmt.Errorf("there is no projection %q; choose from %s", name, strings.Join(names, ", "))
		}
	}
	status.Projections = slices.DeleteFunc(status.Projections, func(p replay.ProjectionStatus) bool {
		return len(r.only) > 0 && !slices.Contains(r.only, p.Name)
	})
	if r.JSON {
		err = cli.WriteJSON(cli.Stdout, status)
	} else {
		err = printStatus(status)
	}
	outOfDate := func(p replay.ProjectionStatus) bool { return p.State != replay.Current && p.State != replay.Retired }
	if slices.ContainsFunc(status.Projections, outOfDate) || len(status.Problems) > 0 {
		return cmp.Or(err, cli.ErrNo)
	}
	return err
}

func printStatus(status replay.Status) error {
	out := cli.NewTable(cli.Stdout)
	out.Row("PROJECTION", "STATE", "POSITION", "WHY")
	for _, p := range status.Projections {
		if p.State == replay.Retired {
			p.Reason += "; if no other build does, --drop removes " + strings.Join(p.Tables, ", ")
		}
		out.Row(p.Name, string(p.State), strconv.FormatInt(p.Position, 10), cmp.Or(p.Reason, "-"))
	}
	out.Row(fmt.Sprintf("the head is %d", status.Head))
	for _, p := range status.Problems {
		out.Row(p.Detail + "; --if-stale restores them")
	}
	for _, warning := range warnings(status.UnknownKinds, nil) {
		out.Row("warning: " + warning)
	}
	if len(status.Skipped) > 0 {
		out.Row("skipped records: " + cli.BriefSeqs(status.Skipped))
	}
	return out.Flush()
}
