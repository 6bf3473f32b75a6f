package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/fold"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/table"
)

// Schema is a history and its projections, checked against one another. It is never altered.
type Schema struct {
	Name        string
	History     history.History
	Layout      *history.Layout
	Projections []*Projection
	// Audits has, for each projection with external tables, one that has just those. They are
	// only compared, and the catalog does not list them.
	Audits []*Projection
	owners map[string]*Projection // by table, in any placement
}

// Projection is a projection within a schema.
type Projection struct {
	Name   string
	Fold   *fold.Projection
	Index  int // among the schema's Projections
	Tables []string
	// Deferred says that appends pass it by.
	Deferred bool
	// Upstream has the projection that keeps each table which it consults. Those come before it.
	Upstream []*Projection

	// Auxiliary says that no author declared it, and that it is there only to be consulted.
	Auxiliary bool
	Placement Placement

	declaredAs     string // the name of the projection whose handlers it runs
	role           role
	stamp, details string
	hasDetails     bool
	tag            string   // of this build of it
	entry          string   // its name in the document, and among the positions
	consults       []string // the names of all that it reads, directly or through others
	kinds          []string // the stored kinds whose records it needs, for itself or for those
	failureRow     string
	placed         map[Placement]*Projection
	parts          []*Projection
}

// NewSchema checks that projections fit a history, and that each table has one owner. The deferred
// ones need not be among the projections.
func NewSchema(name string, h history.History, projections, deferred []*fold.Projection) (*Schema, error) {
	s := &Schema{Name: name, History: h, Layout: h.Layout(), owners: map[string]*Projection{}}
	b := &schemaBuilder{schema: s, declared: slices.Clone(projections), deferred: deferred}
	for _, p := range deferred {
		if !slices.Contains(b.declared, p) {
			b.declared = append(b.declared, p)
		}
	}
	if slices.Contains(b.declared, nil) {
		return nil, errors.New("a projection is nil")
	}
	for i, p := range b.declared {
		if slices.ContainsFunc(b.declared[:i], func(other *fold.Projection) bool { return other.Name == p.Name }) {
			return nil, fmt.Errorf("projection %s: another projection has that name", p.Name)
		}
	}
	for _, p := range b.declared {
		if isAllExternal(p) {
			continue
		}
		if _, err := b.add(p, nil); err != nil {
			return nil, err
		}
	}
	for _, p := range b.declared {
		if s.hasTwinNamed(p.Name) {
			return nil, fmt.Errorf("projection %s: refold needs that name for a twin of another projection; rename it", p.Name)
		}
		if _, err := b.addAudit(p, nil); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *Schema) hasTwinNamed(name string) bool {
	return slices.ContainsFunc(s.Projections, func(p *Projection) bool {
		return p.Auxiliary && p.Name == name || p.keptEntry() == name || len(only(p.privateTwins(), []string{name})) > 0
	})
}

// Own returns the history if it is refold's own, and nil if it is an adopted log.
func (s *Schema) Own() *history.Own {
	own, _ := s.History.(*history.Own)
	return own
}

// Adopted returns the history if it is an adopted log, and otherwise nil.
func (s *Schema) Adopted() *history.Adopted {
	adopted, _ := s.History.(*history.Adopted)
	return adopted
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

// Only returns the named projections in the schema's order, or all if none is named. A name may
// also be an audit's.
func (s *Schema) Only(names []string) ([]*Projection, error) {
	var known []string
	for _, p := range slices.Concat(s.Projections, s.Audits) {
		if !slices.Contains(known, p.Name) {
			known = append(known, p.Name)
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no projection %q; choose from %s", name, strings.Join(known, ", "))
		}
	}
	return only(s.Projections, names), nil
}

// OnlyAudits is Only for the audits.
func (s *Schema) OnlyAudits(names []string) []*Projection { return only(s.Audits, names) }

// Owners replaces each name of a table with its projection's, unless a projection has that name too.
func (s *Schema) Owners(names []string) []string {
	ownerOf := map[string]string{}
	all := slices.Concat(s.Projections, s.Audits)
	for _, p := range all {
		for _, t := range p.Fold.Tables {
			ownerOf[t.Shape.Name] = p.Name
		}
	}
	for _, p := range all {
		ownerOf[p.Name] = p.Name
	}
	owners := make([]string, len(names))
	for i, name := range names {
		owners[i] = cmp.Or(ownerOf[name], name)
	}
	return owners
}

func only(all []*Projection, names []string) []*Projection {
	return slices.DeleteFunc(slices.Clone(all), func(p *Projection) bool { return len(names) > 0 && !slices.Contains(names, p.Name) })
}

// WholeShares gives each part of some projections every record of a pass. It adds a silent share for
// any other that they consult.
func WholeShares(projections []*Projection) []fold.Share {
	var shares []fold.Share
	shared := map[string]*fold.Projection{}
	var add func(p *Projection, silent bool)
	add = func(p *Projection, silent bool) {
		if shared[p.Name] != nil {
			return
		}
		share := fold.Whole(p.Fold)
		share.Silent = silent
		share.Keepers = map[*table.Table]*fold.Projection{}
		for i, upstream := range p.Upstream {
			add(upstream, true) // If it is one of the projections, it came earlier and has its share.
			share.Keepers[p.Fold.Consults[i]] = shared[upstream.Name]
		}
		shared[p.Name] = p.Fold
		shares = append(shares, share)
	}
	for _, p := range Parts(projections...) {
		add(p, false)
	}
	return shares
}

// Reads reports whether the projection consults another, directly or through others.
func (p *Projection) Reads(other *Projection) bool { return slices.Contains(p.consults, other.Name) }

// BlameDuplicate blames a duplicate key on the record that wrote it. It returns any
// other error as it is.
func (s *Schema) BlameDuplicate(err error) error {
	duplicate, ok := err.(*data.DuplicateError) //nolint:errorlint // A wrapped one has been blamed already.
	if !ok {
		return err
	}
	record := history.Header{Seq: duplicate.Origin.Seq, Kind: s.Layout.Kinds[duplicate.Origin.Kind].Name}
	projection := ""
	if owner := s.owners[duplicate.Table.Name]; owner != nil {
		projection = owner.Fold.Name
	}
	return history.BlameDuplicate(record, projection, duplicate)
}
