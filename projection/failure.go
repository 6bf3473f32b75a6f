package projection

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/internal/data"
)

// databaseError is a failure of the database under a handler, for which the
// record is not to blame.
type databaseError struct{ error }

// must ends the running handler if err is not nil. The failure is kept, so a
// handler that recovers still fails.
func (p *Plan) must(err error) {
	if err != nil {
		p.failure = err
		panic(err)
	}
}

// mustRead is must for an error of the database.
func (p *Plan) mustRead(err error) {
	if err != nil {
		p.must(databaseError{err})
	}
}

// declare guards the calls that only define may make.
func (p *Plan) declare() {
	if p.sealed {
		p.must(errors.New("call Read, Keep, Emit and On before the handlers run, not inside one"))
	}
}

// enter guards the methods that only a handler may call.
func (p *Plan) enter() {
	if !p.running {
		panic(fmt.Errorf("projection %q: its inputs and tables work only inside a handler", p.name))
	}
}

func (p *Plan) blame(err error) error {
	if failure, ok := errors.AsType[databaseError](err); ok {
		return failure.error
	}
	e := &capability.RecordError{Seq: p.env.Record.Seq, Kind: p.env.Record.KindName, Projection: p.name, Err: err}
	if bad, ok := errors.AsType[*data.ValueError](err); ok {
		e.Table, e.Column, e.Err = bad.Table, bad.Column, bad.Err
	}
	return e
}

// panicked describes a panic, from the deferred call that recovered it.
func panicked(value any) error {
	callers := make([]uintptr, 16)
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers)])
	frame, more := frames.Next()
	for more && strings.HasPrefix(frame.Function, "runtime.") {
		frame, more = frames.Next()
	}
	return fmt.Errorf("the handler panicked at %s:%d: %v", filepath.Base(frame.File), frame.Line, value)
}
