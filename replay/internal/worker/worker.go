// Package worker runs a program that folds records in its own memory, and says which rows result.
// docs/reference/workers.md describes the protocol.
//
// One goroutine only writes the program's input, and another only reads its output. Neither ever waits
// for the other, so the pipes cannot deadlock. Whichever first meets a failure ends the program.
package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/refold/refold/internal/pipeline"
	"github.com/refold/refold/internal/table"
)

// Command says how to run a worker.
type Command struct {
	// Line is for the system's shell.
	Line string
	// Patience is how long the worker may go without reading or writing.
	Patience time.Duration
}

// Job is one run of a worker.
type Job struct {
	Command
	// Tables has those that it may write.
	Tables []*table.Table
	// Take is given each write in turn, on another goroutine than the caller's.
	Take func(Write) error
}

// ErrFailed is wrapped by each error for which the worker is to blame.
var ErrFailed = errors.New("the worker failed")

func failure(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrFailed, fmt.Sprintf(format, args...))
}

// Run starts a worker, has feed send it records and flushes, and waits until it has answered them all and
// exited. No process of the worker's is left when it returns.
func Run(ctx context.Context, job Job, feed func(*Input) error) error {
	p, err := start(job.Line)
	if err != nil {
		return failure("it could not be started: %v", err)
	}
	defer p.stop()
	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	context.AfterFunc(running, p.stop)

	// The first failure is the cause. Any other only follows from the end of the process.
	orFail := func(step func() error) func() error {
		return func() error {
			if err := step(); err != nil {
				fail(err)
			}
			return nil
		}
	}
	dog := new(watchdog)
	go dog.guard(running, job.Patience, fail)
	input := newInput(p, dog)
	output := newOutput(p, dog, job, input)
	_, _ = pipeline.Beside(orFail(output.readAll), orFail(func() error { return input.sendAll(feed) }))
	return cmp.Or(ctx.Err(), context.Cause(running))
}
