package replay

import (
	"github.com/refold/refold/capability"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/fold"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay/internal/catalog"
)

// Schema is a history and its projections.
type Schema struct {
	// Name identifies the history in its database, and starts the names of its
	// tables: lower-case letters, digits and underscores.
	Name string
	// Log adopts a history that another program writes. Leave it zero for refold's own.
	Log         capability.Log
	Kinds       []*capability.Kind
	Projections []*projection.Projection
	// Deferred is projections that are off the write path. Appends pass them by, and
	// [Store.KeepUp] folds them. They need not be in Projections too.
	Deferred []*projection.Projection
	// Upcasters turn records of old kinds into records of current ones, as they are read.
	Upcasters []*projection.Upcaster
}

// compile checks a schema, and takes its declarations out of their boxes.
func compile(schema Schema) (*catalog.Schema, error) {
	if err := data.CheckTableName(schema.Name); err != nil {
		return nil, err
	}
	h, err := compileHistory(schema)
	if err != nil {
		return nil, err
	}
	if err := h.Layout().AddUpcasters(openAll[*history.Upcaster](schema.Upcasters)); err != nil {
		return nil, err
	}
	return catalog.NewSchema(schema.Name, h, openAll[*fold.Projection](schema.Projections), openAll[*fold.Projection](schema.Deferred))
}

func compileHistory(schema Schema) (history.History, error) {
	kinds, log := openAll[*history.Kind](schema.Kinds), schema.Log
	if log == (capability.Log{}) {
		return history.NewOwn(schema.Name, kinds)
	}
	return history.NewAdopted(history.Log{
		Table: log.Table, Source: log.Source, Select: log.Select, Where: log.Where,
		Position: log.Position, Kind: log.Kind, Time: log.Time, TimeFormat: history.TimeFormat(log.TimeFormat),
		IgnoreUndeclared: log.IgnoreUndeclared,
		Sequence:         log.Sequence, Ordered: log.Ordered,
		DeclaredAt: link.Open(log),
	}, kinds)
}

// openAll takes some declarations out of their boxes. A nil one stays nil, for a later check to name.
func openAll[Core any, Public interface {
	comparable
	link.Boxed[Core]
}](declared []Public) []Core {
	var none Public
	opened := make([]Core, len(declared))
	for i, d := range declared {
		if d != none {
			opened[i] = link.Open(d)
		}
	}
	return opened
}
