package catalog

import (
	"slices"

	"github.com/refold/refold/internal/fold"
	"github.com/refold/refold/internal/table"
)

func isExternal(t *table.Table) bool { return t.External != nil }

func isAllExternal(p *fold.Projection) bool {
	return len(p.Tables) > 0 && !slices.ContainsFunc(p.Tables, func(t *table.Table) bool { return !isExternal(t) })
}

// Supplier says where the rows that a projection's tables should have come from.
func (p *Projection) Supplier() table.Supplier {
	if p.role != auditRole {
		return table.Handlers
	}
	return p.Fold.Tables[0].External.Supplier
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
	audit := newTwin(&Projection{Name: declared.Name, Fold: declared}, auditRole, "")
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
