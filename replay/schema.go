package replay

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/projection"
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

// compiled is a Schema that has been checked.
type compiled struct {
	schema      Schema
	history     link.History[capability.Record, capability.Query]
	layout      *link.Layout
	projections []*declared
	owners      map[string]*declared // by table
}

// declared is a projection within a schema.
type declared struct {
	*link.Projection
	index   int
	stamp   string
	handler []int // for each of the schema's kinds, the projection's handler or -1
	tables  []string
}

func compile(schema Schema) (*compiled, error) {
	if err := data.CheckTableName(schema.Name); err != nil {
		return nil, err
	}
	history, err := link.Open(schema.Log).Compile(schema.Name, schema.Log, schema.Kinds)
	if err != nil {
		return nil, err
	}
	c := &compiled{schema: schema, history: history, layout: history.Layout(), owners: map[string]*declared{}}
	for _, p := range schema.Projections {
		if p == nil {
			return nil, errors.New("a projection is nil")
		}
		if err := c.add(link.Open(p)); err != nil {
			return nil, fmt.Errorf("projection %s: %w", p.Name(), err)
		}
	}
	return c, nil
}

func (c *compiled) add(p *link.Projection) error {
	if c.named(p.Name) != nil {
		return errors.New("another projection has that name")
	}
	d := &declared{Projection: p, index: len(c.projections), stamp: stamp(p, c.layout)}
	for _, kind := range p.Kinds {
		if !slices.Contains(c.layout.Kinds, kind) {
			return fmt.Errorf("it handles kind %s, which Schema.Kinds does not list", kind.Name)
		}
	}
	for _, kind := range c.layout.Kinds {
		d.handler = append(d.handler, slices.Index(p.Kinds, kind))
	}
	for _, table := range p.Tables {
		name := table.Shape().Name
		if c.layout.Sources[name] != "" {
			return fmt.Errorf("table %s is part of the history", name)
		}
		if owner := c.owners[name]; owner != nil {
			return fmt.Errorf("table %s belongs to projection %s, and a table has one owner", name, owner.Name)
		}
		c.owners[name], d.tables = d, append(d.tables, name)
	}
	c.projections = append(c.projections, d)
	return nil
}

func (c *compiled) named(name string) *declared {
	if i := slices.IndexFunc(c.projections, func(p *declared) bool { return p.Name == name }); i >= 0 {
		return c.projections[i]
	}
	return nil
}

// only returns the named projections in the schema's order, or all if none is named.
func (c *compiled) only(names []string) ([]*declared, error) {
	for _, name := range names {
		if c.named(name) == nil {
			var known []string
			for _, p := range c.projections {
				known = append(known, p.Name)
			}
			return nil, fmt.Errorf("there is no projection %q; choose from %s", name, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(c.projections), func(p *declared) bool {
		return len(names) > 0 && !slices.Contains(names, p.Name)
	}), nil
}

// stamp digests all that decides a projection's rows. It is part of the stored
// format, and depends on nothing that Go or a library could change.
func stamp(p *link.Projection, layout *link.Layout) string {
	var parts []string
	for _, kind := range p.Kinds {
		parts = append(parts, "kind "+kind.Name)
	}
	for _, input := range p.Inputs {
		parts = append(parts, fmt.Sprintf("input %s %s %s %s", input.Source, input.Name, input.Position, withoutIndexes(input.Table.Shape()).Signature()))
	}
	for _, table := range p.Tables {
		parts = append(parts, "table "+table.Shape().Signature())
	}
	slices.Sort(parts)
	code := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(p.Code)
	return digest(fmt.Sprintf("version %d\n%s\n%s\ncode %s", p.Version, layout.Signature, strings.Join(slices.Compact(parts), "\n"), code))
}

func withoutIndexes(shape *data.Shape) *data.Shape {
	return &data.Shape{Name: shape.Name, Columns: shape.Columns, Keys: shape.Keys}
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:12])
}
