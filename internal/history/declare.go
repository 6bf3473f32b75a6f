package history

import (
	"slices"

	"github.com/refold/refold/internal/table"
)

// Source says where a capability's rows are. Its text is part of a stamp.
type Source string

// The sources of a capability. All but OwnTable belong to an adopted log.
const (
	OwnTable      Source = "table"
	SideTable     Source = "side table"
	HeaderColumns Source = "columns"
	Payload       Source = "payload"
)

// Capability is something that a record may carry. It is identified by its address.
type Capability struct {
	// Name is the capability's, or that of its side table or payload column.
	Name     string
	Source   Source
	Position string // the column that keys a side table
	// Table has the seq as its first column, and then the row's.
	Table *table.Table
	// NewSlot makes an empty row.
	NewSlot func() Slot
}

// Slot holds one capability's row, in the form that its codec takes.
type Slot struct {
	Whole any // a row of the capability's Table
	Row   any // the part of Whole that its author declared, which lacks the seq
}

// Kind is a kind of record. It is identified by its address.
type Kind struct {
	Name string
	Uses []Use
	// CatchAll has it stand for every kind of an adopted log that is not declared.
	CatchAll bool
}

// Carries reports whether the kind's records may have a capability.
func (k *Kind) Carries(c *Capability) bool { return k.indexOf(c) >= 0 }

func (k *Kind) indexOf(c *Capability) int {
	return slices.IndexFunc(k.Uses, func(u Use) bool { return u.Capability == c })
}

// Use is a capability as one kind carries it.
type Use struct {
	Capability *Capability
	Optional   bool
}
