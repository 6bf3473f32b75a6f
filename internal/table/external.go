package table

import (
	"github.com/refold/refold/internal/document"
	"github.com/refold/refold/internal/form"
)

// External describes a table that another program maintains, and that refold only compares.
type External struct {
	// Through is a SELECT that gives that program's checkpoint. Empty means the head.
	Through string
	// Where, unless it is empty, is the condition that the table's rows meet. Any others are not its own.
	Where    string
	Leniency document.Leniency
	// Forms has those that are stated, by column. The others are worked out.
	Forms map[string]form.Form

	Supplier Supplier
	// Expect is the SELECT of a table that is supplied by a query.
	Expect string

	// A table that no one declared may be Incomparable or Untouchable, and may have a Caveat. Each is a
	// reason for a person to read, or "".
	Incomparable, Untouchable, Caveat string
}

// Supplier says where the rows that a table should have come from.
type Supplier int

// The suppliers of rows.
const (
	Handlers Supplier = iota
	Worker            // a program that is sent the records
	Query             // SQL over the log
	Copy              // the same table in another database; this is all that a table of no projection can have
)
