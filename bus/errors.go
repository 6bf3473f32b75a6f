package bus

import (
	"errors"
	"fmt"
	"strings"
)

// ConflictError refuses a claim, naming the first resource in its way that another agent holds.
// [Conflicts] lists them all.
type ConflictError struct{ Holder }

// Error names the holder, the claim and the end of its lease.
func (e *ConflictError) Error() string {
	return conflictsError{e.Holder}.Error()
}

// conflictsError refuses a claim that has several holders in its way.
type conflictsError []Holder

func (e conflictsError) Error() string {
	lines := make([]string, len(e))
	for i, h := range e {
		lines[i] = h.describe()
	}
	return strings.Join(lines, "\n") + "; wait, ask the holder, or force the claim"
}

func (e conflictsError) Unwrap() error { return &ConflictError{e[0]} }

// refuseClaim returns nil if there is no conflict.
func refuseClaim(conflicts []Holder) error {
	switch len(conflicts) {
	case 0:
		return nil
	case 1:
		return &ConflictError{conflicts[0]}
	}
	return new(conflictsError(conflicts))
}

// Conflicts returns every holder in the way of a claim that was refused, or nil for any other error.
func Conflicts(err error) []Holder {
	if all, ok := errors.AsType[*conflictsError](err); ok {
		return *all
	}
	if one, ok := errors.AsType[*ConflictError](err); ok {
		return []Holder{one.Holder}
	}
	return nil
}

// NotHeldError refuses a release. Its Holder has only the Resource if nobody holds that.
type NotHeldError struct {
	Holder
	// By is the agent who tried.
	By string
}

func notHeld(resource, by string, h holding) error {
	h.Resource = resource
	return &NotHeldError{h.public(), by}
}

// Error says who holds the resource, if anyone does.
func (e *NotHeldError) Error() string {
	switch {
	case e.Resource == "":
		return fmt.Sprintf("%s holds nothing under that claim; it was released, renewed or taken over", e.By)
	case e.Agent == "":
		return fmt.Sprintf("nobody holds %q", e.Resource)
	case e.Agent == e.By:
		return e.describe() + ", not under the claim named"
	}
	return e.describe() + "; only its holder can release it, unless the release is forced"
}

// ReuseError refuses a key or an operation id that was used for something else.
type ReuseError struct {
	// Field is "key" or "operation".
	Field, Value string
	// Seq is the record that used it.
	Seq int64
}

// Error names the record that used the value first.
func (e *ReuseError) Error() string {
	return fmt.Sprintf("%s %q was already used by record %d; give a new one", e.Field, e.Value, e.Seq)
}

// InvalidError refuses bad input.
type InvalidError struct {
	// Field is as in the JSON form of a record. It is empty if no one field is at fault.
	Field, Reason string
}

// Error names the field and what is wrong with it.
func (e *InvalidError) Error() string { return strings.TrimPrefix(e.Field+": "+e.Reason, ": ") }

func invalid(field, format string, args ...any) error {
	return &InvalidError{field, fmt.Sprintf(format, args...)}
}

// ImportError gives the place of what stopped an import.
type ImportError struct {
	// Line is where the record starts, counting from 1.
	Line int
	// Field is the field at fault, if there is one.
	Field string
	Err   error
}

// Error names the line, the field and the cause.
func (e *ImportError) Error() string {
	cause := e.Err.Error()
	if !strings.HasPrefix(cause, e.Field) {
		cause = e.Field + ": " + cause
	}
	return fmt.Sprintf("line %d: %s; nothing was imported", e.Line, cause)
}

// Unwrap returns the cause.
func (e *ImportError) Unwrap() error { return e.Err }
