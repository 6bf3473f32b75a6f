package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/refold/refold/bus"
	"github.com/refold/refold/internal/cli"
)

func typeFlag(cmd *cobra.Command, to *bus.Type, usage string) {
	cmd.Flags().StringVar((*string)(to), "type", "", usage+": info, question, ack, handoff or alert")
	complete(cmd, "type", "info", "question", "ack", "handoff", "alert")
}

func (a *app) send() *cobra.Command {
	var m bus.Message
	cmd := a.command(verb{
		use:     "send TARGET TEXT|-",
		short:   "Send a message to an agent or a #channel",
		example: "send bob 'is CI green?' --type question --as ann\n  agent-bus send --as ann -- bob '- text that starts with a dash'",
		args:    cobra.ExactArgs(2),
		needs:   writes | actsForAgent,
	}, func(ctx context.Context, open opener, args []string) (err error) {
		m.From = a.agent
		m.To = args[0]
		m.Text = args[1]
		if m.Text == "-" {
			m.Text, err = readText(ctx)
			if err != nil {
				return err
			}
		}
		return a.append(open, func(b *bus.Bus) (bus.Record, error) { return b.Send(ctx, m) })
	})
	typeFlag(cmd, &m.Type, "the message's type (default info)")
	cmd.Flags().Int64SliceVar(&m.Answers, "answers", nil, "the messages that this answers, as `SEQ,...`")
	cmd.Flags().StringVar(&m.Key, "key", "", "a key that makes a retry return the first record")
	return cmd
}

// readText reads standard input, to just past the limit that the bus will name.
func readText(ctx context.Context) (string, error) {
	var text strings.Builder
	done := make(chan error, 1)
	go func() {
		_, err := io.Copy(&text, io.LimitReader(os.Stdin, 16<<20+1))
		done <- err
	}()
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case err := <-done:
		return text.String(), err
	}
}

func (a *app) membership(name, short string, change func(*bus.Bus, context.Context, string, string) (bus.Record, error)) *cobra.Command {
	return a.command(verb{
		use:     name + " CHANNEL",
		short:   short,
		example: name + " '#build' --as ann",
		args:    cobra.ExactArgs(1),
		needs:   writes | actsForAgent,
	}, func(ctx context.Context, open opener, args []string) error {
		return a.append(open, func(b *bus.Bus) (bus.Record, error) { return change(b, ctx, a.agent, args[0]) })
	})
}

func (a *app) read() *cobra.Command {
	return a.command(verb{
		use:     "read SEQ",
		short:   "Mark everything through SEQ as read",
		example: "read 42 --as ann",
		args:    cobra.ExactArgs(1),
		needs:   writes | actsForAgent,
	}, func(ctx context.Context, open opener, args []string) error {
		through, err := parseSeq(args[0])
		if err != nil {
			return err
		}
		return a.append(open, func(b *bus.Bus) (bus.Record, error) { return b.MarkRead(ctx, a.agent, through) })
	})
}

func (a *app) inbox() *cobra.Command {
	var q bus.InboxQuery
	cmd := a.command(verb{
		use:     "inbox",
		short:   "List unread messages, oldest first; marks nothing",
		example: "inbox --as bob --limit 20",
		args:    cobra.NoArgs,
		needs:   actsForAgent,
	}, func(ctx context.Context, open opener, _ []string) error {
		b, err := open()
		if err != nil {
			return err
		}
		q.Agent = a.agent
		return a.printRecords(b.Inbox(ctx, q), false)
	})
	cmd.Flags().BoolVar(&q.All, "all", false, "also those marked as read")
	cmd.Flags().BoolVar(&q.Awaiting, "awaiting", false, "only those that await your answer, read or not")
	cmd.Flags().StringVar(&q.From, "from", "", "only those from `AGENT`")
	typeFlag(cmd, &q.Type, "only this type")
	cmd.Flags().Int64Var(&q.After, "after", 0, "only those after `SEQ`")
	cmd.Flags().IntVar(&q.Limit, "limit", 0, "at most `N` messages")
	return cmd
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
			err = &cli.Failure{Exit: cli.ExitNo, Code: "timeout", Message: fmt.Sprintf("no message arrived in %s", longest)}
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
	cmd.Flags().DurationVar(&longest, "for", 0, "give up after this long (default: never)")
	return cmd
}

func (a *app) log() *cobra.Command {
	var q bus.LogQuery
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
