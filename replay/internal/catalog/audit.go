package catalog

import (
	"regexp"
	"slices"
	"strings"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/fold"
	"github.com/refold/refold/internal/table"
)

func isExternal(t *table.Table) bool { return t.External != nil }

func isAllExternal(p *fold.Projection) bool {
	return len(p.Tables) > 0 && !slices.ContainsFunc(p.Tables, func(t *table.Table) bool { return !isExternal(t) })
}

// withOwnTables returns a projection as it is stored. Its handlers must not read another program's
// rows, so it keeps a copy of its own of each external table that they can read.
func withOwnTables(declared *fold.Projection) *fold.Projection {
	if !slices.ContainsFunc(declared.Tables, isExternal) {
		return declared
	}
	stored := new(*declared)
	stored.Tables = nil
	for _, t := range declared.Tables {
		if !isExternal(t) {
			stored.Tables = append(stored.Tables, t)
		} else if slices.Contains(declared.Keeps, t) {
			stored.Tables = append(stored.Tables, t.Named(backend.ObjectName("copy", plainName(t.Shape.Name))))
		}
	}
	return stored
}

var notPlain = regexp.MustCompile(`[^a-z0-9_]`)

func plainName(external string) string {
	return notPlain.ReplaceAllString(strings.ToLower(external), "_")
}

// addAudit adds a projection's audit, if it has external tables and that is not there already. It
// returns the projection from which other audits consult those tables.
func (b *schemaBuilder) addAudit(declared *fold.Projection, readers []string) (*Projection, error) {
	s := b.schema
	if audits := only(s.Audits, []string{declared.Name}); len(audits) > 0 {
		return audits[0], nil
	}
	if !slices.ContainsFunc(declared.Tables, isExternal) {
		return s.Named(declared.Name), nil
	}
	chain, err := extendChain(readers, declared.Name)
	if err != nil {
		return nil, err
	}
	audit := &Projection{Name: declared.Name, Fold: new(*declared)}
	audit.Fold.Tables = slices.DeleteFunc(slices.Clone(declared.Tables), func(t *table.Table) bool { return !isExternal(t) })
	for _, consulted := range declared.Consults {
		keeper, err := b.findKeeper(declared.Name, consulted)
		if err != nil {
			return nil, err
		}
		upstream, err := b.addAudit(keeper, chain)
		if err != nil {
			return nil, err
		}
		audit.Upstream = append(audit.Upstream, upstream)
	}
	audit.Index = len(s.Projections) + len(s.Audits)
	s.Audits = append(s.Audits, audit)
	return audit, b.checkKinds(declared)
}
