package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/refold/refold/bus"
	"github.com/refold/refold/internal/cli"
)

func (a *app) inbox() *cobra.Command {
	var q bus.InboxQuery
	var mark bool
	cmd := a.command(verb{
		use:     "inbox",
		short:   "List unread messages, oldest first",
		example: "inbox --as bob --limit 20",
		args:    cobra.NoArgs,
		needs:   actsForAgent,
	}, func(ctx context.Context, open opener, _ []string) error {
		q.Agent = a.agent
		if mark {
			return a.listAndMark(ctx, q)
		}
		b, err := open()
		if err != nil {
			return err
		}
		return a.printRecords(b.Inbox(ctx, q), false)
	})
	cmd.Flags().BoolVar(&mark, "mark", false, "then mark those listed as read")
	cmd.Flags().BoolVar(&q.All, "all", false, "also those marked as read")
	cmd.Flags().BoolVar(&q.Awaiting, "awaiting", false, "only those that await your answer, read or not")
	cmd.Flags().StringVar(&q.From, "from", "", "only those from `AGENT`")
	typeFlag(cmd, &q.Type, "only this type")
	cmd.Flags().Int64Var(&q.After, "after", 0, "only those after `SEQ`")
	cmd.Flags().IntVar(&q.Limit, "limit", 0, "at most `N` messages")
	return cmd
}

// listAndMark marks messages only once they have been printed.
func (a *app) listAndMark(ctx context.Context, q bus.InboxQuery) error {
	if q.Awaiting || q.From != "" || q.Type != "" || q.After != 0 {
		return cli.Usage("a read mark covers every earlier message, so --mark takes no filter but --all and --limit")
	}
	b, err := a.open(ctx, writes|existingBus)
	if err != nil {
		return err
	}
	var last int64
	err = a.printRecords(func(yield func(bus.Record, error) bool) {
		for r, err := range b.Inbox(ctx, q) {
			last = r.Seq
			if !yield(r, err) {
				return
			}
		}
	}, false)
	if err != nil || last == 0 {
		return err
	}
	_, err = b.MarkRead(ctx, q.Agent, last)
	return err
}

func (a *app) wait() *cobra.Command {
	var (
		q       bus.InboxQuery
		longest time.Duration
		cmd     *cobra.Command
	)
	cmd = a.command(verb{
		use:     "wait",
		short:   "Block until a message arrives, and list it; marks nothing",
		example: "wait --as bob --for 5m",
		args:    cobra.NoArgs,
		needs:   actsForAgent,
	}, func(ctx context.Context, open opener, _ []string) error {
		if cmd.Flags().Changed("answers") && q.AnswersTo < 1 || cmd.Flags().Changed("from") && q.From == "" {
			return cli.Usage("--answers needs a seq, and --from an agent; without one, any message would end the wait")
		}
		b, err := open()
		if err != nil {
			return err
		}
		q.Agent = a.agent
		q.All = cmd.Flags().Changed("after")
		waiting := ctx
		if cmd.Flags().Changed("for") {
			var cancel context.CancelFunc
			waiting, cancel = context.WithTimeout(ctx, longest)
			defer cancel()
		}
		// One message ends the wait. They are then listed as they are read, however many there are.
		first := q
		first.Limit = 1
		_, err = b.Wait(waiting, first)
		if err != nil && errors.Is(waiting.Err(), context.DeadlineExceeded) {
			message := fmt.Sprintf("no message arrived in %s", longest)
			if q.AnswersTo != 0 || q.From != "" {
				message = fmt.Sprintf("no such message arrived in %s; agent-bus inbox lists any others", longest)
			}
			err = &cli.Failure{Exit: cli.ExitNo, Code: "timeout", Message: message}
			// However short the wait, what is there already counts.
			for _, readErr := range b.Inbox(ctx, first) {
				err = readErr
			}
		}
		if err != nil {
			return err
		}
		return a.printRecords(b.Inbox(ctx, q), false)
	})
	cmd.Flags().Int64Var(&q.After, "after", 0, "wait for a message after `SEQ` (default: the read mark)")
	cmd.Flags().Int64Var(&q.AnswersTo, "answers", 0, "wait for another agent's answer to the message `SEQ`, read or not")
	cmd.Flags().StringVar(&q.From, "from", "", "wait for a message from `AGENT`")
	cmd.Flags().DurationVar(&longest, "for", 0, "give up after this long (default: never)")
	return cmd
}

func (a *app) log() *cobra.Command {
	var q bus.LogQuery
	var since, grep string
	cmd := a.command(verb{
		use:     "log",
		short:   "List history, oldest first",
		example: "log --to '#build' --follow",
		args:    cobra.NoArgs,
	}, func(ctx context.Context, open opener, _ []string) error {
		b, err := open()
		if err != nil {
			return err
		}
		return a.printRecords(b.Log(ctx, q), q.Follow)
	})
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) (err error) {
		if cmd.Flags().Changed("tail") && q.Tail < 1 {
			return cli.Usage("--tail needs a number of records, from 1 up")
		}
		if grep != "" {
			q.Grep, err = regexp.Compile(grep)
		}
		if err != nil {
			return cli.Usage("--grep: %v; put a backslash before a character to match it as it is", err)
		}
		if cmd.Flags().Changed("since") {
			q.Since, err = parseSince(since)
		}
		return err
	}
	cmd.Flags().IntVar(&q.Tail, "tail", 0, "only the latest `N` records")
	cmd.Flags().StringVar(&since, "since", "", "only records from this `TIME` on, or from this long ago")
	cmd.Flags().StringVar(&grep, "grep", "", "only records whose text or resources match a regular `EXPRESSION`")
	cmd.Flags().StringVar(&q.Kind, "kind", "", "only this kind: message, join, leave, read, claim or release")
	complete(cmd, "kind", "message", "join", "leave", "read", "claim", "release")
	cmd.Flags().StringVar(&q.From, "from", "", "only records by `AGENT`")
	cmd.Flags().StringVar(&q.To, "to", "", "only records addressed to `TARGET`")
	cmd.Flags().Int64Var(&q.After, "after", 0, "only records after `SEQ`")
	cmd.Flags().IntVar(&q.Limit, "limit", 0, "at most `N` records")
	cmd.Flags().BoolVar(&q.Follow, "follow", false, "go on with each new record")
	return cmd
}

func (a *app) thread() *cobra.Command {
	var id string
	cmd := a.command(verb{
		use:     "thread SEQ|--id ID",
		short:   "List the conversation that a message belongs to",
		example: "thread 42",
		args:    cobra.MaximumNArgs(1),
	}, func(ctx context.Context, open opener, args []string) error {
		if (id == "") == (len(args) == 0) {
			return cli.Usage("give a message's seq or its --id, but not both")
		}
		b, err := open()
		if err != nil {
			return err
		}
		seqs := make([]int64, 1)
		if id == "" {
			seqs[0], err = parseSeq(args[0])
		} else {
			seqs, err = b.Find(ctx, id)
		}
		switch {
		case err != nil:
			return err
		case len(seqs) == 0:
			return &bus.InvalidError{Field: "id", Reason: fmt.Sprintf("no message has the id %q", id)}
		case len(seqs) > 1:
			reason := fmt.Sprintf("messages %s all have the id %q; give one of their seqs", cli.Seqs(seqs), id)
			return &bus.InvalidError{Field: "id", Reason: reason}
		}
		return a.printList(b.Thread(ctx, seqs[0]))
	})
	cmd.Flags().StringVar(&id, "id", "", "find the message by its `ID`")
	return cmd
}

func (a *app) channels() *cobra.Command {
	return a.command(verb{
		use:     "channels",
		short:   "List channels, with their members and activity",
		example: "channels",
		args:    cobra.NoArgs,
	}, func(ctx context.Context, open opener, _ []string) error {
		b, err := open()
		if err != nil {
			return err
		}
		channels, err := b.Channels(ctx)
		return printTable(a, channels, err, []string{"CHANNEL", "MESSAGES", "LAST", "MEMBERS"}, func(c bus.Channel) []string {
			return []string{c.Name, cli.Number(c.Messages), fmt.Sprint(c.LastSeq), strings.Join(c.Members, ", ")}
		})
	})
}
