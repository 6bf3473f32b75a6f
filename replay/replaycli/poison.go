package replaycli

import (
	"context"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/refold/refold/internal/cli"
	"github.com/refold/refold/replay"
)

// poisonFlags deal with the records that one subscription fails on.
type poisonFlags struct {
	passOver, retry string // each names a subscription
	records         []int64
}

func (p *poisonFlags) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&p.passOver, "pass-over", "", "have the subscription `NAME` go on without the record that it is failing on")
	flags.StringVar(&p.retry, "retry", "", "have the subscription `NAME` try again the records that it passed over")
	flags.Int64SliceVar(&p.records, "records", nil, "with --pass-over or --retry: just the records `SEQ,...`")
}

func (r *rebuild) passOver(ctx context.Context, store *replay.Store) error {
	seqs, err := store.PassOver(ctx, r.poison.passOver, r.poison.records...)
	if err != nil {
		return err
	}
	r.reportAsked(r.poison.passOver, "will pass over", seqs)
	return nil
}

func (r *rebuild) retry(ctx context.Context, store *replay.Store) error {
	seqs, err := store.Retry(ctx, r.poison.retry, r.poison.records...)
	if err != nil {
		return err
	}
	r.reportAsked(r.poison.retry, "will retry", seqs)
	return nil
}

func (r *rebuild) reportAsked(subscription, action string, seqs []int64) {
	line := fmt.Sprintf("subscription %s %s %s", subscription, action, nameRecords(seqs))
	if len(seqs) == 0 {
		line = fmt.Sprintf("subscription %s has passed over no record", subscription)
	}
	r.PrintCommitted(line, nil, func() error {
		if r.quiet {
			return nil
		}
		if r.JSON {
			return cli.WriteJSON(cli.Stdout, struct {
				Subscription string  `json:"subscription"`
				Records      []int64 `json:"records"`
			}{subscription, append([]int64{}, seqs...)})
		}
		_, err := fmt.Fprintln(cli.Stdout, cli.Line(line))
		return err
	})
}

func nameRecords(seqs []int64) string {
	if len(seqs) == 1 {
		return "record " + cli.Seqs(seqs)
	}
	return "records " + cli.BriefSeqs(seqs)
}

// passedBy returns the seqs of the records that a subscription passes over.
func passedBy(subscription string, status replay.Status) (seqs []int64) {
	for _, p := range status.PassedOver {
		if p.Subscription == subscription {
			seqs = append(seqs, p.Seq)
		}
	}
	return seqs
}

// describePassed words the records that subscriptions pass over, with each error that is known.
func describePassed(status replay.Status) (lines []string) {
	for _, s := range status.Subscriptions {
		if seqs := passedBy(s.Name, status); len(seqs) > 0 {
			lines = append(lines, fmt.Sprintf("subscription %s passes over %s, until --retry asks for another try", s.Name, nameRecords(seqs)))
		}
		for _, p := range status.PassedOver {
			if p.Subscription == s.Name && p.Error != "" {
				lines = append(lines, "  "+p.Error)
			}
		}
	}
	return lines
}
