package link

import (
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/table"
)

// The exported API spells the contents of two boxes by these names.
type (
	// Use is what a capability.Use hides.
	Use = history.Use
	// Reader is what a typedtable.Reader hides.
	Reader = table.Source
)
