package projection

import (
	"github.com/refold/refold/capability"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/link"
)

type upcasterBox = link.Box[*history.Upcaster]

// Upcaster turns the records of an old kind into records of a current one, so that handlers
// know only the new form. List it in a schema's Upcasters. It is safe for concurrent use.
type Upcaster struct{ upcasterBox }

// Upcast declares that each record of kind from is read as one of kind to, with the same seq and
// time, and with the parts that convert gives. That holds for handlers, queries and
// subscriptions. History is unchanged, and both kinds stay in the schema. to may be upcast in turn.
//
// Like a handler, convert may depend only on its record. Changing its stamp makes the
// projections that handle the new kind stale.
//
// Capability.Where finds a record by what is stored, or by what its upcaster gives. No index holds the latter, so
// such a query upcasts every old record in its range, and fails if it cannot. To erase from such a record, replace
// the capability that it stores, which is the old one.
func Upcast(from, to *capability.Kind, stamp Stamp, convert func(old capability.Record) ([]capability.Part, error)) *Upcaster {
	u := &history.Upcaster{From: link.Open(from), To: link.Open(to), Version: stamp.Version, Code: stamp.Code}
	u.Convert = func(stored history.Record) ([]history.Part, error) {
		old := capability.Record{Header: capability.Header(stored.Header)}
		link.Put(&old, stored.Parts)
		parts, err := convert(old)
		return link.Open(to.New(parts...)), err
	}
	return &Upcaster{link.Hide(u)}
}
