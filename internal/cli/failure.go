package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"

	"github.com/spf13/cobra"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/internal/advice"
	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/replay"
)

// The exit codes, beside 0.
const (
	ExitNo          = 1
	ExitFailed      = 2
	ExitLocked      = 3
	ExitInterrupted = 130
)

// ErrNo ends a command whose output has already said that the answer is no.
var ErrNo = errors.New("the answer is no")

var errInterrupted = errors.New("interrupted; any open transaction was rolled back")

// Failure is an error as a command reports it.
type Failure struct {
	Exit    int
	Code    string
	Message string
	Facts   map[string]any // for JSON
	Cause   error          // if it stands for another error
}

func (f *Failure) Error() string { return f.Message }
func (f *Failure) Unwrap() error { return f.Cause }

// Usage reports a mistake on the command line.
func Usage(format string, args ...any) error {
	return &Failure{Exit: ExitFailed, Code: "usage", Message: fmt.Sprintf(format, args...)}
}

func (a *App) classify(err error) *Failure {
	if errors.Is(err, errInterrupted) && !errors.Is(err, replay.ErrUnknownOutcome) {
		return &Failure{Exit: ExitInterrupted, Code: "interrupted", Message: errInterrupted.Error()}
	}
	if f, ok := errors.AsType[*Failure](err); ok {
		return f
	}
	if a.Explain != nil {
		if f := a.Explain(err); f != nil {
			return f
		}
	}
	f := &Failure{Exit: ExitFailed, Code: "failed", Message: err.Error()}
	if e, ok := errors.AsType[*capability.RecordError](err); ok {
		return a.badRecords(err, e)
	}
	if e, ok := errors.AsType[*replay.StaleError](err); ok {
		f.Code = string(e.State)
		f.Facts = map[string]any{"projection": e.Name, "reason": e.Reason}
		return f
	}
	for _, known := range []struct {
		err  error
		code string
	}{
		{replay.ErrUnknownOutcome, "unknown_outcome"}, {replay.ErrLocked, "locked"}, {replay.ErrNotFound, "not_found"},
		{replay.ErrCorrupt, "corrupt"}, {replay.ErrUnavailable, "unavailable"}, {replay.ErrIncompatible, "incompatible"},
		{replay.ErrReplaced, "replaced"}, {replay.ErrWorkerFailed, "worker_failed"},
		{fs.ErrNotExist, "not_found"}, {fs.ErrExist, "exists"},
	} {
		if errors.Is(err, known.err) {
			f.Code = known.code
			break
		}
	}
	if f.Code == "locked" {
		f.Exit = ExitLocked
	}
	if _, beyondRepair := errors.AsType[backend.BeyondRepair](err); f.Code == "corrupt" && !beyondRepair {
		f.Message += ". If its history is whole, make a sound copy, and otherwise restore a backup. To copy it, "
		f.Message += a.commandFor(advice.Step{Action: advice.Copy})
	}
	return f
}

// badRecords reports the first bad record, and any others that a dry run has found.
func (a *App) badRecords(err error, first *capability.RecordError) *Failure {
	f := &Failure{Exit: ExitFailed, Code: "bad_record", Message: err.Error(), Facts: recordFacts(first)}
	all, listed := errors.AsType[*replay.BadRecordsError](err)
	if !listed && errors.Is(err, backend.ErrUnhandledKind) {
		return f // It has its own advice, which suits every record of that kind.
	}
	if !listed {
		f.Message += "; the tables are as they were. Correct the code, or leave the record out: "
		f.Message += a.RebuildLine("--skip", fmt.Sprint(first.Seq))
		return f
	}
	var seqs []int64
	var records []map[string]any
	f.Message = ""
	for _, bad := range all.Records {
		facts := recordFacts(bad)
		facts["cause"] = bad.Err.Error()
		records = append(records, facts)
		seqs = append(seqs, bad.Seq)
		f.Message += Line(bad.Error()) + "\n"
	}
	f.Facts["records"] = records
	f.Facts["more"] = all.More
	f.Message += "found " + Count(int64(len(seqs)), "bad record")
	if all.More {
		f.Message += ", and looked no further"
	}
	f.Message += "; the tables are as they were. Correct the code, or leave them out: "
	f.Message += a.RebuildLine("--skip", a.TriedSkipping+SeqRanges(seqs))
	return f
}

func recordFacts(e *capability.RecordError) map[string]any {
	return map[string]any{"seq": e.Seq, "kind": e.Kind, "projection": e.Projection, "table": e.Table, "column": e.Column}
}

func (a *App) report(ran *cobra.Command, err error) int {
	if errors.Is(err, ErrNo) {
		return ExitNo
	}
	f := a.classify(err)
	f.Message = a.reword(f.Message, err)
	if a.JSON {
		object := map[string]any{"code": f.Code, "message": f.Message}
		maps.Copy(object, f.Facts)
		_ = WriteJSON(Stderr, object)
		return f.Exit
	}
	fmt.Fprintf(Stderr, "%s: %s\n", ran.Root().Name(), Printable(f.Message))
	if f.Code == "usage" {
		fmt.Fprintf(Stderr, "Run '%s --help' for usage.\n", ran.CommandPath())
	}
	return f.Exit
}
