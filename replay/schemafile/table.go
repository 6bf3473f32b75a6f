package schemafile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/document"
	"github.com/refold/refold/internal/fold"
	"github.com/refold/refold/internal/table"
)

// tableHandle is what table(...) returns. Its methods work on the overlays of whichever projection
// is running on the thread.
type tableHandle struct {
	table      *table.Table
	form       *rowForm
	insertOnly bool
	methods    starlark.StringDict
}

func newTableHandle(shape *data.Shape, insertOnly bool) *tableHandle {
	h := &tableHandle{form: newRowForm(shape), insertOnly: insertOnly, methods: starlark.StringDict{}}
	h.table = table.New(shape, h.form)
	methods := map[string]func(call, *binding) (starlark.Value, error){"get": h.get, "put": h.put, "delete": h.delete, "list": h.list, "find": h.find}
	if insertOnly {
		methods = map[string]func(call, *binding) (starlark.Value, error){"add": h.put}
	}
	for name, method := range methods {
		writes := name == "put" || name == "add" || name == "delete"
		h.methods[name] = builtin(shape.Name+"."+name, func(c call) (starlark.Value, error) {
			b, err := h.bound(c, writes)
			if err != nil {
				return nil, err
			}
			return method(c, b)
		})
	}
	return h
}

func (h *tableHandle) String() string      { return "table(" + h.table.Shape.Name + ")" }
func (*tableHandle) Type() string          { return "table" }
func (*tableHandle) Freeze()               {}
func (*tableHandle) Truth() starlark.Bool  { return true }
func (h *tableHandle) AttrNames() []string { return h.methods.Keys() }

func (h *tableHandle) Hash() (uint32, error) { return starlark.String(h.table.Shape.Name).Hash() }

func (h *tableHandle) Attr(name string) (starlark.Value, error) {
	if method := h.methods[name]; method != nil {
		return method, nil
	}
	if h.insertOnly {
		return nil, fmt.Errorf("table %s is insert_only, so add is its only method", h.table.Shape.Name)
	}
	return nil, fmt.Errorf("table %s has no method %s; it has get, put, delete, list and find", h.table.Shape.Name, name)
}

// binding is a table within one pass.
type binding struct {
	state    fold.State
	inserts  *fold.Inserts
	readOnly bool
	reader   *jsonReader
	writer   jsonWriter
	// lookups has those that find has used, by the names of their columns.
	lookups map[string]*table.Lookup

	// These are used again for each call.
	packed []byte
	stored []data.Value
	values []starlark.Value
}

// bindingsKey is where a handler's thread keeps its projection's tables.
const bindingsKey = "tables"

func (h *tableHandle) bound(c call, writes bool) (*binding, error) {
	bindings, inHandler := c.thread.Local(bindingsKey).(map[*tableHandle]*binding)
	b := bindings[h]
	switch {
	case !inHandler:
		return nil, c.errorf("a table works only inside a handler")
	case b == nil:
		return nil, c.errorf("this projection does not have the table; list it in its tables, or in its reads")
	case writes && b.readOnly:
		return nil, c.errorf("this projection only reads the table, which another owns")
	}
	return b, nil
}

// packKey packs a call's arguments, which are at least fewest of the key's columns.
func (h *tableHandle) packKey(c call, b *binding, fewest int) ([]byte, error) {
	shape := h.table.Shape
	if len(c.kwargs) > 0 || len(c.args) < fewest || len(c.args) > shape.Keys {
		return nil, c.errorf("it takes the key's values in order (%s), and got %d", strings.Join(shape.KeyNames(), ", "), len(c.args))
	}
	packed, _, err := h.form.pack(c.thread, &b.writer, b.packed[:0], c.args)
	if err != nil {
		return nil, c.errorf("%w", err)
	}
	b.packed = packed
	return packed, nil
}

func (h *tableHandle) unpack(b *binding, packed string) (starlark.Value, error) {
	b.stored = data.UnpackInto(b.stored[:0], packed)
	return h.form.toDict(b.stored, b.reader)
}

func (h *tableHandle) get(c call, b *binding) (starlark.Value, error) {
	key, err := h.packKey(c, b, h.table.Shape.Keys)
	if err != nil {
		return nil, err
	}
	row, err := b.state.Get(key)
	if err != nil {
		return nil, fold.ReadError{Err: err}
	}
	if row == "" {
		return starlark.None, nil
	}
	return h.unpack(b, row)
}

func (h *tableHandle) delete(c call, b *binding) (starlark.Value, error) {
	key, err := h.packKey(c, b, h.table.Shape.Keys)
	if err == nil {
		b.state.Delete(key)
	}
	return starlark.None, err
}

func (h *tableHandle) list(c call, b *binding) (starlark.Value, error) {
	prefix, err := h.packKey(c, b, 0)
	if err != nil {
		return nil, err
	}
	return h.rowsWith(b, b.state.Table().ByPrefix(len(c.args)), prefix)
}

// find lists the rows that have some values in the leading columns of an index.
func (h *tableHandle) find(c call, b *binding) (starlark.Value, error) {
	shape := h.table.Shape
	given := map[string]starlark.Value{}
	for _, kwarg := range c.kwargs {
		name, _ := starlark.AsString(kwarg[0])
		given[name] = kwarg[1]
	}
	serves := func(index []string) bool {
		return len(index) >= len(given) && !slices.ContainsFunc(index[:len(given)], func(name string) bool { return given[name] == nil })
	}
	i := slices.IndexFunc(shape.Indexes, serves)
	if i < 0 || len(given) == 0 || len(c.args) > 0 {
		return nil, c.errorf("it takes the leading columns of an index, by name, and the table's indexes are %q", shape.Indexes)
	}
	names := shape.Indexes[i][:len(given)]
	var places []int
	var values []byte
	for _, name := range names {
		places = append(places, shape.Index(name))
		v, err := fromStarlark(c.thread, &b.writer, given[name], &shape.Columns[shape.Index(name)])
		if err != nil {
			return nil, c.errorf("column %s: %w", name, err)
		}
		values = data.Pack(values, v)
	}
	id := strings.Join(names, ",")
	if b.lookups[id] == nil {
		b.lookups[id] = b.state.Table().By(places)
	}
	return h.rowsWith(b, b.lookups[id], values)
}

func (h *tableHandle) rowsWith(b *binding, by *table.Lookup, values []byte) (starlark.Value, error) {
	listed, err := b.state.List(by, string(values))
	if err != nil {
		return nil, fold.ReadError{Err: err}
	}
	rows := make([]starlark.Value, len(listed))
	for i, row := range listed {
		rows[i], err = h.unpack(b, row)
		if err != nil {
			return nil, err
		}
	}
	return starlark.NewList(rows), nil
}

// put also adds to an insert-only table.
func (h *tableHandle) put(c call, b *binding) (starlark.Value, error) {
	b.values = slices.Grow(b.values[:0], len(h.form.names))[:len(h.form.names)]
	if err := h.gatherRow(c, b.values); err != nil {
		return nil, c.errorf("%w", err)
	}
	packed, keyLen, err := h.form.pack(c.thread, &b.writer, b.packed[:0], b.values)
	if err != nil {
		return nil, c.errorf("%w", err)
	}
	b.packed = packed
	if h.insertOnly {
		b.inserts.Add(packed, keyLen)
	} else {
		b.state.Put(packed, keyLen)
	}
	return starlark.None, nil
}

// gatherRow finds each column's value among a call's arguments.
func (h *tableHandle) gatherRow(c call, values []starlark.Value) error {
	shape := h.table.Shape
	clear(values)
	given := c.kwargs
	if len(c.args) > 0 {
		row, isDict := c.args[0].(*starlark.Dict)
		if !isDict || len(c.args)+len(c.kwargs) > 1 {
			return fmt.Errorf("it takes one row as a dict, or its columns by name, and got a %s first", c.args[0].Type())
		}
		if h.form.lookUp(row, values) < row.Len() {
			given = row.Items() // One of these is no column.
		}
	}
	for _, pair := range given {
		name, _ := starlark.AsString(pair[0])
		place := shape.Index(name)
		if place < 0 {
			return fmt.Errorf("the table has no column %s; it has %s", pair[0], strings.Join(shape.Names(), ", "))
		}
		values[place] = pair[1]
	}
	for i, column := range shape.Columns {
		if values[i] != nil {
			continue
		}
		if external := h.table.External; external == nil || !external.Leniency.Ignores(document.Path{column.Name}) {
			return errors.New("the row lacks column " + column.Name)
		}
		values[i] = starlark.None
	}
	return nil
}
