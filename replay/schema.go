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
	projections := make([]*fold.Projection, len(schema.Projections))
	for i, p := range schema.Projections {
		if p != nil {
			projections[i] = link.Open(p)
		}
	}
	return catalog.NewSchema(schema.Name, h, projections)
}

func compileHistory(schema Schema) (history.History, error) {
	kinds, log := openKinds(schema.Kinds), schema.Log
	if log == (capability.Log{}) {
		return history.NewOwn(schema.Name, kinds)
	}
	header := history.HeaderTable{
		Name:       log.Table,
		Position:   log.Position,
		Kind:       log.Kind,
		Time:       log.Time,
		TimeFormat: history.TimeFormat(log.TimeFormat),
	}
	return history.NewAdopted(history.Log{Header: header, IgnoreUndeclared: log.IgnoreUndeclared}, kinds)
}

func openKinds(kinds []*capability.Kind) []*history.Kind {
	opened := make([]*history.Kind, len(kinds))
	for i, kind := range kinds {
		if kind != nil {
			opened[i] = link.Open(kind)
		}
	}
	return opened
}
