package projection

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/internal/fold"
)

// runHandler calls a handler on the record in flight, and turns a panic into an error.
func (p *Plan) runHandler(handle func(capability.Header) error) (err error) {
	p.inHandler = true
	p.failure = nil
	p.handlerCalls++
	defer func() {
		p.inHandler = false
		value := recover()
		if p.failure != nil {
			err = p.failure
		} else if value != nil {
			err = describePanic(value)
		}
	}()
	return handle(capability.Header(p.scope.Record.Header))
}

// must ends the running handler if err is not nil. The failure is kept for that call, so a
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
		p.must(fold.ReadError{Err: err})
	}
}

// mustBeDefining guards the calls that only define may make.
func (p *Plan) mustBeDefining() {
	if p.defined {
		p.must(errors.New("call Read, Keep, Emit, Consult and On before the handlers run, not inside one"))
	}
}

// mustBeHandling guards the methods that only a handler may call.
func (p *Plan) mustBeHandling() {
	if !p.inHandler {
		panic(fmt.Errorf("projection %q: its inputs and tables work only inside a handler", p.name))
	}
}

// describePanic describes a panic, from the deferred call that recovered it.
func describePanic(value any) error {
	callers := make([]uintptr, 16)
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers)])
	frame, more := frames.Next()
	for more && strings.HasPrefix(frame.Function, "runtime.") {
		frame, more = frames.Next()
	}
	return fmt.Errorf("the handler panicked at %s:%d: %v", filepath.Base(frame.File), frame.Line, value)
}
