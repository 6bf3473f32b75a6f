package schemafile

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/internal/table"
)

// declarations is what a file has declared so far.
type declarations struct {
	log         *declaredLog
	tables      []*tableHandle
	projections []*declaredProjection
	closed      bool // the file has been loaded
}

type declaredLog struct {
	name    string
	log     capability.Log
	event   *eventForm
	ignored []starlark.String
}

type declaredProjection struct {
	name, place   string
	version       int
	tables, reads []*tableHandle
	handlers      []named[starlark.Callable]
	worker        bool
}

var errClosed = errors.New("log, table and projection are called while the file loads, not from a handler")

var timeUnits = map[string]capability.TimeFormat{
	"":  capability.TimeText,
	"s": capability.UnixSeconds, "ms": capability.UnixMillis, "us": capability.UnixMicros, "ns": capability.UnixNanos,
}

var plainName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,62}$`)

func (d *declarations) addLog(c call) (starlark.Value, error) {
	l := &declaredLog{event: new(eventForm)}
	var payload, unit string
	var columns *starlark.Dict
	var ignore starlark.Value
	err := starlark.UnpackArgs(c.name, c.args, c.kwargs,
		"name", &l.name, "source", &l.log.Source, "position", &l.log.Position, "kind", &l.log.Kind,
		"time??", &l.log.Time, "time_unit??", &unit, "data??", &payload, "columns??", &columns, "where??", &l.log.Where,
		"ignore??", &ignore, "decimals??", &l.event.decimals, "sequence??", &l.log.Sequence, "ordered??", &l.log.Ordered)
	l.log.TimeFormat = timeUnits[unit]
	switch {
	case err != nil:
		return nil, err
	case d.closed:
		return nil, errClosed
	case d.log != nil:
		return nil, c.errorf("a file has one log, and this is a second")
	case l.log.Source == "" || l.log.Position == "" || l.log.Kind == "":
		return nil, c.errorf("source, position and kind cannot be empty")
	case l.log.TimeFormat == 0:
		return nil, c.errorf("time_unit is %q, and must be s, ms, us or ns", unit)
	}
	if err := data.CheckTableName(l.name); err != nil {
		return nil, c.errorf("%w", err)
	}
	l.event.hasTime = l.log.Time != ""
	link.Put(&l.log, c.place())
	d.log = l
	return starlark.None, errors.Join(l.selectColumns(c, payload, columns), l.ignore(c, ignore))
}

func (l *declaredLog) selectColumns(c call, payload string, dict *starlark.Dict) error {
	columns, err := entriesOf[starlark.String](c, "columns", "string", dict)
	if err != nil {
		return err
	}
	selected := []string{"NULL AS " + `"(none)"`} // A select list cannot be empty.
	add := func(name, expression string) {
		l.event.names = append(l.event.names, name)
		selected = append(selected, history.As(expression, name))
	}
	if payload != "" {
		add(dataAttribute, payload)
	}
	for _, column := range columns {
		taken := slices.Concat(headerAttributes, l.event.names, []string{dataAttribute})
		if !plainName.MatchString(column.name) || slices.ContainsFunc(taken, func(name string) bool { return strings.EqualFold(name, column.name) }) {
			return c.errorf("a column cannot be named %q; give it letters, digits and underscores, and a name that events do not have", column.name)
		}
		add(column.name, string(column.value))
	}
	l.log.Select = strings.Join(selected, ", ")
	return nil
}

func (l *declaredLog) ignore(c call, kinds starlark.Value) (err error) {
	if text, isString := kinds.(starlark.String); isString {
		kinds = starlark.Tuple{text}
	}
	l.ignored, err = listOf[starlark.String](c, "ignore", "string", kinds)
	l.log.IgnoreUndeclared = slices.Contains(l.ignored, "*")
	return err
}

func (d *declarations) addTable(c call) (starlark.Value, error) {
	shape := new(data.Shape)
	var key, columns *starlark.Dict
	var indexes starlark.Value
	var insertOnly, external bool
	var audited externalArguments
	err := starlark.UnpackArgs(c.name, c.args, c.kwargs, "name", &shape.Name, "key", &key, "columns??", &columns,
		"indexes??", &indexes, "insert_only??", &insertOnly, "external??", &external, "through??", &audited.through,
		"where??", &audited.where, "ignore??", &audited.ignore, "tolerance??", &audited.tolerance, "forms??", &audited.forms,
		"expect??", &audited.expect)
	switch {
	case err != nil:
		return nil, err
	case d.closed:
		return nil, errClosed
	case audited.firstGiven() != "" && !external:
		return nil, c.errorf("%s is for an external table", audited.firstGiven())
	case key.Len() == 0:
		return nil, c.errorf("%s needs a key of at least one column", shape.Name)
	case slices.ContainsFunc(d.tables, func(h *tableHandle) bool { return h.table.Shape.Name == shape.Name }):
		return nil, c.errorf("%s is declared twice", shape.Name)
	}
	checkName := data.CheckTableName
	if external {
		checkName = data.CheckLabel
	}
	if err := checkName(shape.Name); err != nil {
		return nil, c.errorf("%w", err)
	}
	shape.Keys = key.Len()
	if err := cmp.Or(addColumns(c, shape, "key", key), addColumns(c, shape, "columns", columns), addIndexes(c, shape, indexes)); err != nil {
		return nil, err
	}
	handle := newTableHandle(shape, insertOnly)
	if external {
		handle.table.External, err = audited.declare(c, shape)
		if err != nil {
			return nil, err
		}
	}
	d.tables = append(d.tables, handle)
	return handle, nil
}

func addColumns(c call, shape *data.Shape, argument string, dict *starlark.Dict) error {
	columns, err := entriesOf[starlark.String](c, argument, "string", dict)
	for _, declared := range columns {
		word, nullable := strings.CutSuffix(string(declared.value), "?")
		column := data.Column{Name: declared.name, Type: columnTypes[word], Nullable: nullable}
		switch {
		case column.Type == "":
			return c.errorf("column %s has the type %s; the types are text, int, float, bool, time, decimal, json and bytes", column.Name, declared.value)
		case !plainName.MatchString(column.Name):
			return c.errorf("column %q must be at most 63 letters, digits and underscores, with no digit first", column.Name)
		case slices.ContainsFunc(shape.Names(), func(name string) bool { return strings.EqualFold(name, column.Name) }):
			return c.errorf("column %s is declared twice", column.Name)
		case argument == "key" && (nullable || column.Type == data.TypeJSONB):
			return c.errorf("the key column %s can be neither None nor json", column.Name)
		}
		shape.Columns = append(shape.Columns, column)
	}
	return err
}

// addIndexes takes each index as a list of columns, or as the name of one.
func addIndexes(c call, shape *data.Shape, list starlark.Value) error {
	indexes, err := listOf[starlark.Value](c, "indexes", "list", list)
	if err != nil {
		return err
	}
	for _, declared := range indexes {
		if name, isString := declared.(starlark.String); isString {
			declared = starlark.Tuple{name}
		}
		names, err := listOf[starlark.String](c, "an index", "string", declared)
		if err != nil {
			return err
		}
		var index []string
		for _, name := range names {
			if shape.Index(string(name)) < 0 || slices.Contains(index, string(name)) {
				return c.errorf("an index names %s, which is not a column, or names it twice", name)
			}
			index = append(index, string(name))
		}
		if len(index) == 0 || slices.ContainsFunc(shape.Indexes, func(other []string) bool { return slices.Equal(other, index) }) {
			return c.errorf("an index is empty, or is declared twice")
		}
		shape.Indexes = append(shape.Indexes, index)
	}
	return nil
}

func (d *declarations) addProjection(c call) (starlark.Value, error) {
	p := &declaredProjection{place: c.place(), version: 1}
	var tables, reads starlark.Value
	var on *starlark.Dict
	err := starlark.UnpackArgs(c.name, c.args, c.kwargs, "name", &p.name, "tables", &tables, "on??", &on,
		"version??", &p.version, "reads??", &reads, "worker??", &p.worker)
	switch {
	case err != nil:
		return nil, err
	case d.closed:
		return nil, errClosed
	case data.CheckLabel(p.name) != nil || strings.Contains(p.name, ","):
		return nil, c.errorf("its name must be printable text with no comma")
	case slices.ContainsFunc(d.projections, func(other *declaredProjection) bool { return other.name == p.name }):
		return nil, c.errorf("%s is declared twice", p.name)
	case on == nil && !p.worker:
		return nil, c.errorf("it needs its handlers in on, or else worker = True")
	case p.worker && (on != nil || reads != nil):
		return nil, c.errorf("a worker has its own rules and its own memory, so leave out on and reads")
	}
	var tablesErr, readsErr, onErr error
	p.tables, tablesErr = listOf[*tableHandle](c, "tables", "table", tables)
	p.reads, readsErr = listOf[*tableHandle](c, "reads", "table", reads)
	p.handlers, onErr = entriesOf[starlark.Callable](c, "on", "function", on)
	if err := cmp.Or(tablesErr, readsErr, onErr); err != nil {
		return nil, err
	}
	if p.worker && len(p.tables) == 0 {
		return nil, c.errorf("a worker needs at least one table")
	}
	for i, h := range p.tables {
		owns := func(other *declaredProjection) bool { return slices.Contains(other.tables, h) }
		if slices.Contains(p.tables[:i], h) || slices.Contains(p.reads, h) || slices.ContainsFunc(d.projections, owns) {
			return nil, c.errorf("%s is listed already, and a table has one owner", h)
		}
		if err := p.claim(h); err != nil {
			return nil, c.errorf("%w", err)
		}
	}
	d.projections = append(d.projections, p)
	return starlark.None, nil
}

// claim makes the projection the supplier of one of its tables.
func (p *declaredProjection) claim(h *tableHandle) error {
	external := h.table.External
	switch {
	case external == nil && p.worker:
		return fmt.Errorf("a worker serves only external tables, and %s is not one", h)
	case external == nil:
	case external.Supplier == table.Query:
		return fmt.Errorf("%s has an expect, and so belongs to no projection", h)
	case p.worker:
		external.Supplier = table.Worker
	default:
		external.Supplier = table.Handlers
	}
	return nil
}
