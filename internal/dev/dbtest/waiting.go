package dbtest

import (
	"context"
	"sync"
)

// WaitingContext tells a test when a call has begun to wait, which is when it first asks whether its context has ended.
type WaitingContext struct {
	context.Context //nolint:containedctx // It is a context.
	Asked           chan struct{}
	ask             func()
}

// Waiting returns a context for one call.
func Waiting(parent context.Context) WaitingContext {
	asked := make(chan struct{})
	return WaitingContext{Context: parent, Asked: asked, ask: sync.OnceFunc(func() { close(asked) })}
}

// Ending returns a WaitingContext as one that ends with another context.
func Ending(waiting, with context.Context) context.Context {
	ending := waiting.(WaitingContext) //nolint:forcetypeassert // A test that gives another should fail.
	ending.Context = with
	return ending
}

// Done notes that it has been asked.
func (c WaitingContext) Done() <-chan struct{} {
	c.ask()
	return c.Context.Done()
}
