// Package tally is a small service for benchmarks and tests, which counts records for each entity. It uses
// only the second release's API, so that it can be built on that release too.
package tally

import (
	"github.com/refold/refold/capability"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/typedtable"
)

// Mention is what each record carries.
type Mention struct {
	Entity string `db:"entity"`
	Note   string `db:"note"`
}

// Total is how many records an entity has, and the last one's note.
type Total struct {
	Entity  string `db:"entity,key"`
	Records int64  `db:"records"`
	Note    string `db:"note"`
}

// The declarations. Totals is kept by appends, and LateTotals in the background.
var (
	MentionOf  = capability.New[Mention]("mention")
	Mentioned  = capability.NewKind("mentioned", MentionOf)
	Totals     = typedtable.New[string, Total]("totals")
	LateTotals = typedtable.New[string, Total]("late_totals")
)

// Record returns a record of an entity.
func Record(entity, note string) capability.Record {
	return Mentioned.New(MentionOf.With(Mention{Entity: entity, Note: note}))
}

// Schema returns the service's schema, with its deferred projection or without.
func Schema(deferred bool) replay.Schema {
	schema := replay.Schema{Name: "tally", Kinds: []*capability.Kind{Mentioned}, Projections: []*projection.Projection{counter(Totals)}}
	if deferred {
		schema.Deferred = []*projection.Projection{counter(LateTotals)}
	}
	return schema
}

func counter(table *typedtable.Table[string, Total]) *projection.Projection {
	return projection.New(table.Name(), projection.Stamp{Version: 1}, func(p *projection.Plan) {
		mention, totals := projection.Read(p, MentionOf), projection.Keep(p, table)
		p.On(Mentioned, func(capability.Header) error {
			m := mention.Row()
			was, _ := totals.Get(m.Entity)
			totals.Put(Total{Entity: m.Entity, Records: was.Records + 1, Note: m.Note})
			return nil
		})
	})
}
