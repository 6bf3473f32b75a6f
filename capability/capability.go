package capability

import (
	"fmt"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/internal/table"
	"github.com/refold/refold/typedtable"
)

type useBox = link.Box[link.Use]

// Capability is something that a record may carry: one row of type R. It is safe
// for concurrent use.
type Capability[R any] struct{ useBox }

// Use is a capability as a kind lists it: a [*Capability], which every record of
// the kind must carry, or the result of [Capability.Optional].
type Use interface{ link.Boxed[link.Use] }

// The rows of a capability's table. They are laid out alike, so one
// pointer can be read as any of them.
type (
	ownRow[R any] struct {
		_   struct{} `db:"-"`
		Seq int64    `db:"seq,key"`
		Row R        `db:",inline"`
	}
	adoptedRow[R any] struct {
		_   table.Foreign `db:"-"`
		Seq int64         `db:"refold_position,key"`
		Row R             `db:",inline"`
	}
	payloadRow[R any] struct {
		_   table.Foreign `db:"-"`
		Seq int64         `db:"refold_position,key"`
		Row R             `db:"payload,json"`
	}
)

// New declares a capability whose rows are R, a struct tagged as package
// typedtable describes, with no key. Its table is named after the schema and the
// capability, as in bank_account, and has the record's seq as its key.
func New[R any](name string, indexes ...typedtable.Index) *Capability[R] {
	declared := history.Capability{Name: name, Source: history.OwnTable}
	return declare[R](declared, typedtable.New[int64, ownRow[R]](name, indexes...))
}

// Side declares an existing table of an adopted log as a capability. Its position
// column holds the position of the record that a row belongs to, and R's fields
// name some of its other columns.
func Side[R any](table, position string) *Capability[R] {
	declared := history.Capability{Name: table, Source: history.SideTable, Position: position}
	return declare[R](declared, typedtable.New[int64, adoptedRow[R]]("side"))
}

// Columns declares as a capability the columns of an adopted log's header table
// that R's fields name.
func Columns[R any]() *Capability[R] {
	declared := history.Capability{Source: history.HeaderColumns}
	return declare[R](declared, typedtable.New[int64, adoptedRow[R]]("columns"))
}

// Payload declares a JSON column of an adopted log's header table as a capability
// that decodes into R, as it would with encoding/json. Each kind usually has its own.
// Members that R leaves out are ignored, and one of the wrong type is an error.
//
// The column holds JSON text, not SQLite's binary JSONB. Whatever encoding/json would decode reads the same here,
// and also:
//
//   - A member with the exact name wins. Failing that, names may differ by case, or by an inner _ or -. _id is not
//     id.
//   - Members that the struct leaves out are ignored, whatever they hold. One of the wrong type is an error.
//   - 20.0 and 2e1 are integers.
//   - A time.Time is text, as RFC 3339 or as common languages and databases write it. With no zone it is UTC.
//     TimeText reads the same forms.
//
// A member that is absent or null reads as zero, so use a pointer to tell. A misspelt name would give zeros or no
// rows, so a rebuild and a comparison warn of a member or a handled kind that never occurs, and name the nearest
// that does.
func Payload[R any](column string) *Capability[R] {
	declared := history.Capability{Name: column, Source: history.Payload}
	return declare[R](declared, typedtable.New[int64, payloadRow[R]]("payload"))
}

func declare[R any](c history.Capability, rows link.Boxed[*table.Typed]) *Capability[R] {
	c.Table = link.Open(rows).Table
	c.NewSlot = func() history.Slot { return slotOf(new(ownRow[R])) }
	return &Capability[R]{link.Hide(history.Use{Capability: &c})}
}

func slotOf[R any](whole *ownRow[R]) history.Slot { return history.Slot{Whole: whole, Row: &whole.Row} }

func (c *Capability[R]) declared() *history.Capability { return link.Open(c).Capability }

// Optional lists the capability in a kind whose records may lack it.
func (c *Capability[R]) Optional() Use {
	return link.Hide(history.Use{Capability: c.declared(), Optional: true})
}

// With returns the part of a record that carries row.
func (c *Capability[R]) With(row R) Part {
	return Part{link.Hide(history.Part{Capability: c.declared(), Slot: slotOf(&ownRow[R]{Row: row})})}
}

// Of returns the row that a record carries, and whether it carries one.
func (c *Capability[R]) Of(r Record) (row R, found bool) {
	for _, part := range link.Open(r) {
		if part.Capability == c.declared() {
			return *part.Slot.Row.(*R), true //nolint:forcetypeassert // With and New make it so.
		}
	}
	return row, false
}

// Where matches the records whose row of this capability passes every filter. If
// all are the zero Filter, it matches every record. A record that is upcast matches if the
// row that it stores passes, or the row that its upcaster gives.
func (c *Capability[R]) Where(filters ...typedtable.Filter) Match {
	m := history.Match{Capability: c.declared(), Table: c.declared().Table, Filters: openFilters(filters)}
	if len(m.Filters) == 0 {
		return Match{}
	}
	return Match{link.Hide(m)}
}

// Kind is a kind of record. It is safe for concurrent use.
type Kind struct{ kindBox }

type kindBox = link.Box[*history.Kind]

// NewKind declares a kind whose records carry these capabilities.
func NewKind(name string, uses ...Use) *Kind {
	if err := data.CheckLabel(name); err != nil {
		panic(fmt.Errorf("capability: kind %q: %w", name, err))
	}
	kind := &history.Kind{Name: name}
	for _, u := range uses {
		use := link.Open(u)
		if kind.Carries(use.Capability) {
			panic(fmt.Errorf("capability: kind %q lists capability %q twice", name, use.Capability.Name))
		}
		kind.Uses = append(kind.Uses, use)
	}
	return &Kind{link.Hide(kind)}
}

// Name returns the kind's name, as history stores it.
func (k *Kind) Name() string { return link.Open(k).Name }

// New makes a record of this kind. Its parts are checked when it is appended.
func (k *Kind) New(parts ...Part) Record {
	hidden := make([]history.Part, len(parts))
	for i, part := range parts {
		hidden[i] = link.Open(part)
	}
	return Record{Header{Kind: k.Name()}, link.Hide(hidden)}
}
