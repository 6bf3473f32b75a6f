package schemafile

import (
	"fmt"
	"os"
	"runtime"
	"runtime/metrics"
	"strconv"
	"time"

	"go.starlark.net/starlark"
)

// These limit one call of a handler, and the loading of one file. docs/reference/schema-files.md states them. None is
// a time, since a record must not turn bad on a machine that is busy or was suspended.
const (
	maxSteps  = 10_000_000
	maxGrowth = 256 << 20 // of the memory in use
	// maxLength limits what range and * make at a stroke, and maxIntBits a product.
	maxLength  = 10_000_000
	maxIntBits = 1 << 16
	maxRowSize = 16 << 20
)

// guardedThread is a Starlark thread that stops a call which runs away.
type guardedThread struct {
	*starlark.Thread
	made      time.Time
	lastLook  time.Duration // since then
	looks     int
	leastHeap uint64 // that has been seen in this call, or 0
}

// stepsPerLook is small, because a value can double in a few steps.
const stepsPerLook = 16

func newGuardedThread() *guardedThread {
	t := &guardedThread{Thread: new(starlark.Thread), made: time.Now()}
	t.OnMaxSteps = func(*starlark.Thread) { t.look() }
	t.Print = func(_ *starlark.Thread, message string) { fmt.Fprintln(os.Stderr, strconv.QuoteToGraphic(message)) }
	return t
}

// begin gives the next call its allowance.
func (t *guardedThread) begin() {
	t.Uncancel()
	t.looks = 0
	t.leastHeap = 0
	t.SetMaxExecutionSteps(t.Steps + stepsPerLook)
}

// look checks the limits. Reading the heap's size is slow, so it does that only after steps that took
// long enough to have built something large, and now and then.
func (t *guardedThread) look() {
	now := time.Since(t.made) // This reads one clock, where time.Now reads two.
	if t.looks == 0 {
		t.lastLook = now
	}
	t.looks++
	slow := now-t.lastLook > 200*time.Microsecond
	t.lastLook = now
	switch {
	case t.looks*stepsPerLook > maxSteps:
		t.Cancel(fmt.Sprintf("it ran over the limit of %d steps; look for a loop that does not end", maxSteps))
	case (slow || t.looks%64 == 0) && t.hasGrownTooMuch():
		t.Cancel(fmt.Sprintf("it built values over the limit of %d MiB", maxGrowth>>20))
	}
	t.SetMaxExecutionSteps(t.Steps + stepsPerLook)
}

func (t *guardedThread) hasGrownTooMuch() bool {
	heap := heapBytes()
	if t.leastHeap == 0 || heap < t.leastHeap {
		t.leastHeap = heap
	}
	if heap <= t.leastHeap+maxGrowth {
		return false
	}
	runtime.GC() // Garbage does not count.
	return heapBytes() > t.leastHeap+maxGrowth
}

func heapBytes() uint64 {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
