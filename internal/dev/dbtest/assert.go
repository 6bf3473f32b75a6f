package dbtest

import (
	"errors"
	"iter"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// Failer is a *testing.T or a *rapid.T.
type Failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// Check fails the test on an error.
func Check(t Failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Must panics on an error.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// All gathers a sequence, and panics on an error.
func All[T any](seq iter.Seq2[T, error]) (all []T) {
	for item, err := range seq {
		all = append(all, Must(item, err))
	}
	return all
}

// Err returns the error of a call that has two results.
func Err[T any](_ T, err error) error { return err }

// Equal fails the test unless got is want. Nil equals empty.
func Equal[T any](t Failer, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmp.Exporter(func(reflect.Type) bool { return true })); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}

// Refused fails the test unless there is an error that says all these things.
func Refused(t Failer, err error, says ...string) {
	t.Helper()
	for _, text := range append(says, "") {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Fatalf("want an error that says %q; got %v", text, err)
		}
	}
}

// Is fails the test unless err is want.
func Is(t Failer, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("want %v; got %v", want, err)
	}
}

// As returns err as an E, or fails the test.
func As[E error](t Failer, err error) E {
	t.Helper()
	e, ok := errors.AsType[E](err)
	if !ok {
		t.Fatalf("want a %T; got %v", e, err)
	}
	return e
}

// Eventually waits for a condition. Its limit only keeps a broken test from hanging.
func Eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatalf("never: %s", what)
		}
	}
}

// Log keeps the statements that a hooked store runs.
type Log struct {
	mu         sync.Mutex
	statements []string
}

// Add is a hook.
func (l *Log) Add(sql string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.statements = append(l.statements, sql)
	return nil
}

// Take returns the statements since the last call.
func (l *Log) Take() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	taken := l.statements
	l.statements = nil
	return taken
}
