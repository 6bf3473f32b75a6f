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
	cmd := a.verb("send TARGET TEXT|-", "Send a message to an agent or a #channel", "send bob 'is CI green?' --type question --as ann",
		cobra.ExactArgs(2), writes|actsForAgent, func(ctx context.Context, open opener, args []string) (err error) {
			if m.From, m.To, m.Text = a.agent, args[0], args[1]; m.Text == "-" {
				if m.Text, err = readText(ctx); err != nil {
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
	return a.verb(name+" CHANNEL", short, name+" '#build' --as ann", cobra.ExactArgs(1), writes|actsForAgent, func(ctx context.Context, open opener, args []string) error {
		return a.append(open, func(b *bus.Bus) (bus.Record, error) { return change(b, ctx, a.agent, args[0]) })
	})
}

func (a *app) read() *cobra.Command {
	return a.verb("read SEQ", "Mark everything through SEQ as read", "read 42 --as ann", cobra.ExactArgs(1), writes|actsForAgent, func(ctx context.Context, open opener, args []string) error {
		through, err := parseSeq(args[0])
		if err != nil {
			return err
		}
		return a.append(open, func(b *bus.Bus) (bus.Record, error) { return b.MarkRead(ctx, a.agent, through) })
	})
}

func (a *app) inbox() *cobra.Command {
	var q bus.InboxQuery
	cmd := a.verb("inbox", "List unread messages, oldest first; marks nothing", "inbox --as bob --limit 20", cobra.NoArgs, actsForAgent, func(ctx context.Context, open opener, _ []string) error {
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
	cmd = a.verb("wait", "Block until a message arrives, and list it; marks nothing", "wait --as bob --for 5m", cobra.NoArgs, actsForAgent, func(ctx context.Context, open opener, _ []string) error {
		b, err := open()
		if err != nil {
			return err
		}
		q.Agent, q.All = a.agent, cmd.Flags().Changed("after")
		waiting := ctx
		if cmd.Flags().Changed("for") {
			var cancel context.CancelFunc
			waiting, cancel = context.WithTimeout(ctx, longest)
			defer cancel()
		}
		found, err := b.Wait(waiting, q)
		if err != nil && errors.Is(waiting.Err(), context.DeadlineExceeded) {
			// However short the wait, what is there already counts.
			for r, err := range b.Inbox(ctx, q) {
				if err != nil {
					return err
				}
				found = append(found, r)
			}
			if err = nil; len(found) == 0 {
				return &cli.Failure{Exit: cli.ExitNo, Code: "timeout", Message: fmt.Sprintf("no message arrived in %s", longest)}
			}
		}
		return a.printList(found, err)
	})
	cmd.Flags().Int64Var(&q.After, "after", 0, "wait for a message after `SEQ` (default: the read mark)")
	cmd.Flags().DurationVar(&longest, "for", 0, "give up after this long (default: never)")
	return cmd
}

func (a *app) log() *cobra.Command {
	var q bus.LogQuery
	cmd := a.verb("log", "List history, oldest first", "log --to '#build' --follow", cobra.NoArgs, 0, func(ctx context.Context, open opener, _ []string) error {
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
	cmd := a.verb("thread SEQ|--id ID", "List the conversation that a message belongs to", "thread 42", cobra.MaximumNArgs(1), 0, func(ctx context.Context, open opener, args []string) error {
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
			return &bus.InvalidError{Field: "id", Reason: fmt.Sprintf("messages %s all have the id %q; give one of their seqs", cli.Seqs(seqs), id)}
		}
		return a.printList(b.Thread(ctx, seqs[0]))
	})
	cmd.Flags().StringVar(&id, "id", "", "find the message by its `ID`")
	return cmd
}

func (a *app) channels() *cobra.Command {
	return a.verb("channels", "List channels, with their members and activity", "channels", cobra.NoArgs, 0, func(ctx context.Context, open opener, _ []string) error {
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
