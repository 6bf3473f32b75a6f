// Package catalog relates a declared schema to what a database holds. It keeps the
// catalog and the positions, migrates the format, evolves history's tables, and says
// which projections are current. All SQL on the refold_ tables is here.
//
// A [Database] runs each transaction as a [Session], which knows all of that.
package catalog

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/fold"
	"github.com/refold/refold/internal/history"
)

// Schema is a history and its projections, checked against one another. It is never altered.
type Schema struct {
	Name        string
	History     history.History
	Layout      *history.Layout
	Projections []*Projection
	owners      map[string]*Projection // by table, declared or kept
}

// Projection is a projection within a schema.
type Projection struct {
	Name   string
	Fold   *fold.Projection
	Index  int // among the schema's Projections
	Tables []string

	stamp, details string
	hasDetails     bool
	entry          string // its name in the document, and among the positions
	kept           *Projection
}

// NewSchema checks that projections fit a history, and that each table has one owner.
func NewSchema(name string, h history.History, projections []*fold.Projection) (*Schema, error) {
	s := &Schema{Name: name, History: h, Layout: h.Layout(), owners: map[string]*Projection{}}
	for _, p := range projections {
		if p == nil {
			return nil, errors.New("a projection is nil")
		}
		if err := s.add(p); err != nil {
			return nil, fmt.Errorf("projection %s: %w", p.Name, err)
		}
	}
	return s, nil
}

func (s *Schema) add(declared *fold.Projection) error {
	if s.Named(declared.Name) != nil {
		return errors.New("another projection has that name")
	}
	for _, kind := range declared.Kinds {
		if !slices.Contains(s.Layout.Kinds, kind) {
			return fmt.Errorf("it handles kind %s, which Schema.Kinds does not list", kind.Name)
		}
		if latest := s.Layout.Latest(kind); latest != kind {
			return fmt.Errorf("it handles kind %s, whose records are upcast; handle %s instead", kind.Name, latest.Name)
		}
	}
	p := &Projection{Name: declared.Name, Fold: declared, Index: len(s.Projections), entry: declared.Name}
	p.stamp = stamp(declared, s.Layout)
	p.details, p.hasDetails = details(declared, s.Own() == nil)
	for _, table := range declared.Tables {
		name := table.Shape.Name
		if s.Layout.Sources[name] != "" {
			return fmt.Errorf("table %s is part of the history", name)
		}
		if owner := s.owners[name]; owner != nil {
			return fmt.Errorf("table %s belongs to projection %s, and a table has one owner", name, owner.Name)
		}
		s.owners[name] = p
		p.Tables = append(p.Tables, name)
	}
	p.kept = newKept(p)
	for _, name := range p.kept.Tables {
		s.owners[name] = p.kept
	}
	s.Projections = append(s.Projections, p)
	return nil
}

// Own returns the history if it is refold's own, and nil if it is an adopted log.
func (s *Schema) Own() *history.Own {
	own, _ := s.History.(*history.Own)
	return own
}

// Owner returns the projection that has a table, or nil.
func (s *Schema) Owner(table string) *Projection { return s.owners[table] }

// Named returns the projection with a name, or nil.
func (s *Schema) Named(name string) *Projection {
	i := slices.IndexFunc(s.Projections, func(p *Projection) bool { return p.Name == name })
	if i < 0 {
		return nil
	}
	return s.Projections[i]
}

// Only returns the named projections in the schema's order, or all if none is named.
func (s *Schema) Only(names []string) ([]*Projection, error) {
	var known []string
	var chosen []*Projection
	for _, p := range s.Projections {
		known = append(known, p.Name)
		if len(names) == 0 || slices.Contains(names, p.Name) {
			chosen = append(chosen, p)
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no projection %q; choose from %s", name, strings.Join(known, ", "))
		}
	}
	return chosen, nil
}

// WholeShares gives each projection every record of a pass.
func WholeShares(projections []*Projection) []fold.Share {
	shares := make([]fold.Share, len(projections))
	for i, p := range projections {
		shares[i] = fold.Whole(p.Fold)
	}
	return shares
}

// BlameDuplicate blames a duplicate key on the record that wrote it. It returns any
// other error as it is.
func (s *Schema) BlameDuplicate(err error) error {
	duplicate, ok := err.(*data.DuplicateError) //nolint:errorlint // A wrapped one has been blamed already.
	if !ok {
		return err
	}
	e := &history.RecordError{
		Seq:    duplicate.Origin.Seq,
		Kind:   s.Layout.Kinds[duplicate.Origin.Kind].Name,
		Table:  duplicate.Table.Name,
		Column: strings.Join(duplicate.Table.KeyNames(), ", "),
		Err:    duplicate,
	}
	if owner := s.owners[e.Table]; owner != nil {
		e.Projection = owner.Name
	}
	return e
}
