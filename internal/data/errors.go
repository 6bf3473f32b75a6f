package data

import "cmp"

// ValueError reports a value that a column cannot take.
type ValueError struct {
	Table, Column string
	Err           error
}

func (e *ValueError) Error() string { return e.Table + "." + e.Column + ": " + e.Err.Error() }
func (e *ValueError) Unwrap() error { return e.Err }

// DuplicateError reports an inserted row whose key was already in its table.
type DuplicateError struct {
	Table  *Shape
	Key    string // packed
	Origin Origin
}

func (e *DuplicateError) Error() string { return "duplicate key " + e.Table.Describe(e.Key) }

// Duplicate blames row i of the change for repeating a key.
func (c Change) Duplicate(i int) *DuplicateError {
	return &DuplicateError{Table: cmp.Or(c.Table.For, c.Table), Key: c.Rows.Key(i), Origin: c.Rows.Origin(i)}
}
