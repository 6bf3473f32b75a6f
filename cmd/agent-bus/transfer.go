package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/refold/refold/internal/cli"
	"github.com/refold/refold/replay"
)

func (a *app) importer() *cobra.Command {
	return a.command(verb{
		use:     "import FILE|-",
		short:   "Append a history of JSON Lines, all or nothing",
		example: "import history.jsonl.gz",
		args:    cobra.ExactArgs(1),
		needs:   writes,
	}, func(ctx context.Context, open opener, args []string) (err error) {
		file, size := os.Stdin, int64(-1)
		if args[0] != "-" {
			file, err = os.Open(args[0])
			if err != nil {
				return fmt.Errorf("open %s: %w; check the path", cli.HidePasswords(args[0]), errors.Unwrap(err))
			}
			defer file.Close()
		}
		if info, err := file.Stat(); err == nil && info.IsDir() {
			return cli.Usage("%s is a folder; give a file", args[0])
		} else if err == nil && info.Mode().IsRegular() {
			size = info.Size()
		}
		b, err := open()
		if err != nil {
			return err
		}
		meter, stop := a.meter("importing", "bytes", size, func(p []byte) int { return len(p) })
		records, err := b.Import(ctx, io.TeeReader(file, meter))
		stop()
		if err != nil {
			return err
		}
		stands := "the import of " + cli.Count(records, "record") + " was committed, and stands"
		a.PrintCommitted(stands, map[string]any{"records": records}, func() error {
			if a.piped() {
				return cli.WriteJSON(cli.Stdout, map[string]int64{"records": records})
			}
			_, err := fmt.Fprintln(cli.Stdout, "imported", cli.Count(records, "record"))
			return err
		})
		return nil
	})
}

func (a *app) exporter() *cobra.Command {
	return a.command(verb{
		use:     "export",
		short:   "Write the whole history as JSON Lines",
		example: "export > history.jsonl",
		args:    cobra.NoArgs,
	}, func(ctx context.Context, open opener, _ []string) error {
		b, err := open()
		if err != nil {
			return err
		}
		out := cli.Stdout
		if !cli.IsTerminal(os.Stdout) {
			var head int64 // as near to the number of records as is free to know
			err := b.Store().Read(ctx, func(s *replay.Snapshot) error {
				head = s.Head()
				return nil
			})
			if err != nil {
				return err
			}
			meter, stop := a.meter("exporting", "records", head, func(p []byte) int { return bytes.Count(p, []byte("\n")) })
			defer stop()
			out = io.MultiWriter(out, meter)
		}
		_, err = b.Export(ctx, out)
		return err
	})
}

type counter struct {
	atomic.Int64
	count func([]byte) int
}

func (c *counter) Write(p []byte) (int, error) {
	c.Add(int64(c.count(p)))
	return len(p), nil
}

// meter returns a writer that shows what passes through it as progress, until stop.
func (a *app) meter(label, unit string, total int64, count func([]byte) int) (_ io.Writer, stop func()) {
	draw := a.Progress(label, unit)
	if draw == nil {
		return io.Discard, func() {}
	}
	c, done := &counter{count: count}, make(chan struct{})
	go func() {
		for tick := time.Tick(100 * time.Millisecond); ; {
			select {
			case <-done:
				return
			case <-tick:
				draw(c.Load(), total)
			}
		}
	}()
	return c, func() {
		done <- struct{}{}
		a.EndProgress()
	}
}
