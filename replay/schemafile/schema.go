package schemafile

import (
	"fmt"
	"slices"

	"go.starlark.net/starlark"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/internal/fold"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/internal/table"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
)

// schema turns a loaded file's declarations into the engine's. code is the text of its files.
func (d *declarations) schema(code string) (replay.Schema, error) {
	b := &builder{log: d.log, event: d.log.event.capability(), code: code}
	var projections, served []*fold.Projection
	for _, declared := range d.projections {
		if err := d.check(declared); err != nil {
			return replay.Schema{}, err
		}
		p := b.projection(declared)
		projections = append(projections, p)
		if declared.worker {
			served = append(served, p)
		}
	}
	for _, p := range served {
		b.giveWorkerItsKinds(p)
	}
	for _, name := range d.log.ignored {
		if name != "*" {
			b.kind(string(name))
		}
	}
	for _, h := range d.tables {
		if external := h.table.External; external != nil && (external.Supplier == table.Query || external.Supplier == table.Copy) {
			projections = append(projections, holderOf(h.table, projections))
		}
	}
	return publicSchema(d.log.name, d.log.log, b.kinds, projections), nil
}

func publicSchema(name string, log capability.Log, kinds []*history.Kind, projections []*fold.Projection) replay.Schema {
	schema := replay.Schema{Name: name, Log: log}
	for _, declared := range kinds {
		kind := new(capability.Kind)
		link.Put(kind, declared)
		schema.Kinds = append(schema.Kinds, kind)
	}
	for _, declared := range projections {
		p := new(projection.Projection)
		link.Put(p, declared)
		schema.Projections = append(schema.Projections, p)
	}
	return schema
}

// holderOf returns a projection with no handlers, by which a schema has a table that belongs to none of the others.
func holderOf(t *table.Table, others []*fold.Projection) *fold.Projection {
	holder := &fold.Projection{Name: t.Shape.Name, Tables: []*table.Table{t}}
	for slices.ContainsFunc(others, func(other *fold.Projection) bool { return other.Name == holder.Name }) {
		holder.Name += " table"
	}
	return holder
}

// check is for what can be told of a projection only once the whole file has run.
func (d *declarations) check(p *declaredProjection) error {
	if p.worker && slices.Contains(d.log.event.names, "flush") {
		return fmt.Errorf("%s: a worker would take each record for a flush; give the log's column flush another name", p.place)
	}
	for _, h := range p.reads {
		isFolded := func(other *declaredProjection) bool { return !other.worker && slices.Contains(other.tables, h) }
		if !slices.ContainsFunc(d.projections, isFolded) || h.insertOnly {
			const format = "%s: projection %s reads %s, which must be another projection's, and neither insert_only nor a worker's"
			return fmt.Errorf(format, p.place, p.name, h)
		}
	}
	return nil
}

// builder makes the kinds and the projections of one schema.
type builder struct {
	log   *declaredLog
	event *history.Capability
	code  string
	kinds []*history.Kind
}

func (b *builder) kind(name string) *history.Kind {
	if i := slices.IndexFunc(b.kinds, func(k *history.Kind) bool { return k.Name == name }); i >= 0 {
		return b.kinds[i]
	}
	kind := &history.Kind{Name: name, Uses: []history.Use{{Capability: b.event}}}
	b.kinds = append(b.kinds, kind)
	return kind
}

func (b *builder) projection(declared *declaredProjection) *fold.Projection {
	p := &fold.Projection{Name: declared.name, Version: declared.version, Code: b.code}
	for _, handler := range declared.handlers {
		handler.value.Freeze() // A function that was made inside another is in no global, and could keep state.
		p.Kinds = append(p.Kinds, b.kind(handler.name))
		p.Inputs = []*history.Capability{b.event}
	}
	for _, h := range declared.tables {
		p.Tables = append(p.Tables, h.table)
		if !h.insertOnly || declared.worker {
			p.Keeps = append(p.Keeps, h.table)
		}
	}
	for _, h := range declared.reads {
		p.Consults = append(p.Consults, h.table)
	}
	p.Start = func(scope *fold.Scope) ([]fold.Handler, error) { return b.start(declared, scope), nil }
	return p
}

// giveWorkerItsKinds gives a worker's projection every kind that the log's ignore does not name, declared or not.
func (b *builder) giveWorkerItsKinds(p *fold.Projection) {
	b.kind("(any other)").CatchAll = true
	p.Inputs = []*history.Capability{b.event}
	p.Kinds = slices.DeleteFunc(slices.Clone(b.kinds), func(k *history.Kind) bool { return slices.Contains(b.log.ignored, starlark.String(k.Name)) })
}

// start makes a projection's handlers for one pass.
func (b *builder) start(declared *declaredProjection, scope *fold.Scope) []fold.Handler {
	reader := &jsonReader{decimals: b.log.event.decimals, trusts: scope.IsReplay()}
	bindings := map[*tableHandle]*binding{}
	for _, h := range slices.Concat(declared.tables, declared.reads) {
		bound := &binding{readOnly: slices.Contains(declared.reads, h), reader: reader}
		bound.lookups = map[string]*table.Lookup{}
		switch {
		case bound.readOnly:
			bound.state = scope.Consult(h.table)
		case h.insertOnly:
			bound.inserts = scope.Emit(h.table)
		default:
			bound.state = scope.Keep(h.table)
		}
		bindings[h] = bound
	}
	thread := newGuardedThread()
	thread.SetLocal(bindingsKey, bindings)
	slot, _ := scope.Slot(b.event)
	e := new(event)
	args := starlark.Tuple{e}

	var handlers []fold.Handler
	for _, handler := range declared.handlers {
		handlers = append(handlers, func() error {
			*e = b.log.event.newEvent(scope.Record, slot)
			reader.recycle()
			thread.begin()
			_, err := starlark.Call(thread.Thread, handler.value, args, nil)
			return locate(err)
		})
	}
	return handlers
}
