package projection

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/refold/refold/internal/fold"
	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/internal/table"
	"github.com/refold/refold/typedtable"
)

// View is a table that handlers read and do not write. Rows are copied out.
type View[K, R any] struct {
	plan    *Plan
	typed   *table.Typed
	overlay fold.State

	// These are used again for each call, so that it allocates little.
	key    K
	row    R
	packed []byte
}

// Consult declares that the projection reads a table which another projection of the schema
// keeps. A handler sees it as it stands after the current record, in an append and in a replay
// alike. A change to that projection makes this one stale.
//
// Projections cannot consult one another in a circle, and only a deferred one can consult a
// deferred one.
//
// The two move through history together. A build that lacks the reader, or has another version of it, moves the
// other on alone, as in a rolling deploy. The reader is then replayed once, and gets private twins: tables of its
// own in which it works the other out. They cost their room, and a second call of those handlers for each record.
// The status lists them among its tables, until its next upgrade or explicit rebuild. Changing both stamps in one
// deploy avoids all that.
//
// A deferred projection that consults an inline one reads a twin of it, which the status lists as NAME@deferred.
// Open refuses a name of yours only if it needs that very one for a twin.
func Consult[K, R any](p *Plan, table *typedtable.Table[K, R]) *View[K, R] {
	v := &View[K, R]{plan: p, typed: link.Open(table)}
	p.mustBeDefining()
	p.consults = append(p.consults, v.typed.Table)
	if p.scope != nil {
		v.overlay = p.scope.Consult(v.typed.Table)
	}
	return v
}

// Get returns the row with a key, and whether there is one.
func (v *View[K, R]) Get(key K) (row R, found bool) {
	packedKey := v.packKey(key)
	packed, err := v.overlay.Get(packedKey)
	v.plan.mustRead(err)
	if packed == "" {
		return row, false
	}
	return v.unpack(packed), true
}

func (v *View[K, R]) packKey(key K) []byte {
	v.plan.mustBeHandling()
	v.key = key
	packed, err := v.typed.PackKey(v.packed[:0], &v.key)
	v.plan.must(err)
	v.packed = packed
	return packed
}

func (v *View[K, R]) unpack(packed string) R {
	var blank R
	v.row = blank
	v.plan.must(v.typed.Table.Codec.Unpack(&v.row, packed))
	return v.row
}

func (v *View[K, R]) view() *View[K, R] { return v }

// Readable is a [*State] or a [*View].
type Readable[K, R any] interface{ view() *View[K, R] }

// List returns a function that lists, in key order, the rows of state whose
// leading key columns equal its argument. P is the type of the first key field,
// or a struct of the first few. The list is a copy, so a handler may delete its
// rows as it goes:
//
//	linesOf := projection.List[string](lines)
//	...
//	for _, line := range linesOf(order) {
//		lines.Delete(LineKey{line.Order, line.Item})
//	}
func List[P, K, R any](state *State[K, R]) func(prefix P) []R {
	typed := state.rows.typed
	_, n, err := typed.PlanPrefix(reflect.TypeFor[P]())
	if err != nil {
		state.rows.refuseListing(err)
		return nil
	}
	return ListBy[P](state, typed.Table.Shape.KeyNames()[:n]...)
}

// ListBy is [List] for the rows that have its argument in some columns, which must start an index
// or the key. P is the type of the one column's field, or a struct of the fields in that order:
//
//	ordersOf := projection.ListBy[string](orders, "customer")
func ListBy[P, K, R any](from Readable[K, R], columns ...string) func(values P) []R {
	v := from.view()
	places, pack, err := v.planListing(reflect.TypeFor[P](), columns)
	if err != nil {
		v.refuseListing(err)
		return nil
	}
	var by *table.Lookup
	if v.overlay != nil {
		by = v.overlay.Table().By(places)
	}
	return func(values P) []R {
		v.plan.mustBeHandling()
		packed, err := pack(nil, &values)
		v.plan.must(err)
		listed, err := v.overlay.List(by, string(packed))
		v.plan.mustRead(err)
		rows := make([]R, len(listed))
		for i, row := range listed {
			rows[i] = v.unpack(row)
		}
		return rows
	}
}

func (v *View[K, R]) planListing(of reflect.Type, columns []string) (places []int, pack table.KeyPacker, err error) {
	shape := v.typed.Table.Shape
	starts := func(index []string) bool {
		return len(columns) <= len(index) && slices.Equal(index[:len(columns)], columns)
	}
	if len(columns) == 0 || !starts(shape.KeyNames()) && !slices.ContainsFunc(shape.Indexes, starts) {
		return nil, nil, fmt.Errorf("no index starts with (%s), so each append would read the whole table; declare one", strings.Join(columns, ", "))
	}
	for _, name := range columns {
		places = append(places, shape.Index(name))
	}
	pack, err = v.typed.PlanColumns(of, places)
	return places, pack, err
}

func (v *View[K, R]) refuseListing(err error) {
	v.plan.mistake = fmt.Errorf("listing %s: %w", v.typed.Table.Shape.Name, err)
}
