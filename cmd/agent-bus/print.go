package main

import (
	"bufio"
	"cmp"
	"fmt"
	"iter"
	"os"
	"strings"

	"github.com/refold/refold/bus"
	"github.com/refold/refold/internal/cli"
)

// piped reports whether a program is reading, rather than a person.
func (a *app) piped() bool { return a.JSON || !a.text && !cli.IsTerminal(os.Stdout) }

// append opens the bus, appends a record and prints it.
func (a *app) append(open opener, do func(*bus.Bus) (bus.Record, error)) error {
	b, err := open()
	if err != nil {
		return err
	}
	r, err := do(b)
	if err != nil || r.Seq == 0 {
		return err
	}
	stands := fmt.Sprintf("record %d was committed, and stands", r.Seq)
	a.PrintCommitted(stands, map[string]any{"seq": r.Seq}, func() error { return a.printList([]bus.Record{r}, nil) })
	return nil
}

func (a *app) printList(records []bus.Record, err error) error {
	if err != nil {
		return err
	}
	return a.printRecords(func(yield func(bus.Record, error) bool) {
		for _, r := range records {
			if !yield(r, nil) {
				return
			}
		}
	}, false)
}

// printRecords prints records, each as it comes if they are being followed.
func (a *app) printRecords(records iter.Seq2[bus.Record, error], following bool) error {
	piped := a.piped()
	render := func(r bus.Record) ([]byte, error) {
		if piped {
			return r.MarshalJSON()
		}
		return []byte(describe(r)), nil
	}
	out := bufio.NewWriter(cli.Stdout)
	for r, err := range records {
		if err != nil {
			return cmp.Or(err, out.Flush())
		}
		line, err := render(r)
		if err == nil {
			_, err = out.Write(append(line, '\n'))
		}
		if err == nil && following {
			err = out.Flush()
		}
		if err != nil {
			return err
		}
	}
	return out.Flush()
}

func printTable[T any](a *app, rows []T, err error, header []string, cells func(T) []string) error {
	if a.piped() {
		for i := 0; err == nil && i < len(rows); i++ {
			err = cli.WriteJSON(cli.Stdout, rows[i])
		}
		return err
	}
	if err != nil {
		return err
	}
	out := cli.NewTable(cli.Stdout)
	out.Row(header...)
	for _, row := range rows {
		out.Row(cells(row)...)
	}
	return out.Flush()
}

// describe renders a record for people. Text is indented, so it cannot pass for
// another record.
func describe(r bus.Record) string {
	var what string
	switch r.Kind {
	case "message":
		what = fmt.Sprintf("→ %s (%s)", r.To, r.Type)
		if len(r.Answers) > 0 {
			what += ", answering " + cli.Seqs(r.Answers)
		}
	case "join":
		what = "joined " + r.To
	case "leave":
		what = "left " + r.To
	case "read":
		what = fmt.Sprint("read through ", r.Through)
	case "claim":
		what = "claimed " + strings.Join(r.Resources, ", ")
		if !r.Until.IsZero() {
			what += " until " + leaseEnd(r.Until)
		}
	case "release":
		what = "released " + strings.Join(r.Resources, ", ")
	}
	if r.Force && len(r.Expired) > 0 {
		what += " (forced, ending the claims on " + strings.Join(r.Expired, ", ") + ")"
	} else if r.Force {
		what += " (forced)"
	}
	line := cli.Yellow.Paint(fmt.Sprint(r.Seq)) + "  " + cli.Line(when(r.At)+"  "+r.From+" "+what)
	if r.Kind == "message" {
		text := strings.TrimRight(strings.ReplaceAll(r.Text, "\r\n", "\n"), "\n")
		line += "\n    " + strings.ReplaceAll(cli.Printable(text), "\n", "\n    ")
	}
	return line
}
