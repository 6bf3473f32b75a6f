package main

import (
	"context"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/refold/refold/bus"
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
		return a.append(open, func(b *bus.Bus) (bus.Record, error) {
			sent, err := b.Send(ctx, m)
			if err == nil {
				a.warnIfUnheard(ctx, b, sent)
			}
			return sent, err
		})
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
