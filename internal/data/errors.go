package data

import (
	"cmp"
	"errors"
)

// ValueError reports a value that a column cannot take.
type ValueError struct {
	Table, Column string
	Err           error
}

func (e *ValueError) Error() string { return e.Table + "." + e.Column + ": " + e.Err.Error() }
func (e *ValueError) Unwrap() error { return e.Err }

// ErrDuplicateKey is what every DuplicateError wraps.
var ErrDuplicateKey = errors.New("duplicate key")

// DuplicateError reports an inserted row whose key was already in its table.
type DuplicateError struct {
	Table  *Shape
	Key    string // packed
	Origin Origin
}

func (e *DuplicateError) Error() string {
	return ErrDuplicateKey.Error() + " " + e.Table.Describe(e.Key)
}
func (e *DuplicateError) Unwrap() error { return ErrDuplicateKey }

// Duplicate blames row i of the change for repeating a key.
func (c Change) Duplicate(i int) *DuplicateError {
	return &DuplicateError{Table: cmp.Or(c.Table.For, c.Table), Key: c.Rows.Key(i), Origin: c.Rows.Origin(i)}
}
