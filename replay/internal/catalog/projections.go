package catalog

import (
	"fmt"
	"slices"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// CheckOwnership refuses to build projections whose tables belong to something else.
func (s *Session) CheckOwnership(chosen []*Projection) error {
	for _, p := range chosen {
		for _, name := range p.Tables {
			owner, table := s.state.owners[name], s.state.tables[name]
			switch {
			case s.state.otherHistory[name] != "":
				const format = "table %s of projection %s belongs to history %s; give it another name"
				return backend.Incompatible(format, name, p.Name, s.state.otherHistory[name])
			case table != nil && (owner == "" || !table.IsTable):
				const format = "the name %s, which projection %s wants, is taken by something that refold did not make; rename one of them"
				return backend.Incompatible(format, name, p.Name)
			case owner != "" && owner != p.Name && !slices.Contains(chosen, s.Schema.Named(owner)):
				const format = "table %s of projection %s belongs to projection %s; rebuild both together or, " +
					"if that one is retired, remove it with rebuild-projections --drop %[3]s"
				return backend.Incompatible(format, name, p.Name, owner)
			}
		}
	}
	return nil
}

// RecordBuilt records that this build has made some projections' rows, up to the head.
// It drops the tables that they used to have, and that none of them has now.
func (s *Session) RecordBuilt(built []*Projection) error {
	d := s.state.document.clone()
	for _, p := range built {
		was, existed := d.Projections[p.Name]
		for _, table := range was.Tables {
			if slices.Contains(built, s.Schema.Owner(table)) {
				continue
			}
			if err := s.Tx.Drop(table); err != nil {
				return err
			}
		}
		superseded := was.Superseded
		if existed {
			superseded = append(superseded, was.Stamp)
		}
		d.Projections[p.Name] = projectionEntry{
			Version:    p.Fold.Version,
			Stamp:      p.stamp,
			Superseded: slices.DeleteFunc(superseded, func(stamp string) bool { return stamp == p.stamp }),
			Tables:     p.Tables,
			Skipped:    d.Skipped,
		}
		position, err := s.PositionAt(p, s.Head)
		if err != nil {
			return err
		}
		if err := writePosition(s.Tx, s.Schema.Name, p.Name, position); err != nil {
			return err
		}
	}
	return s.save(d)
}

// DropRetired removes retired projections and their tables.
func (s *Session) DropRetired(names []string) error {
	if len(names) == 0 {
		return nil
	}
	d := s.state.document.clone()
	for _, name := range names {
		if s.Schema.Named(name) != nil {
			return fmt.Errorf("projection %s is not retired: this build declares it; take it out of the schema first", name)
		}
		entry, exists := s.state.document.Projections[name]
		if !exists {
			return fmt.Errorf("there is no projection %q to drop; the status lists the retired ones", name)
		}
		for _, table := range entry.Tables {
			if err := s.Tx.Drop(table); err != nil {
				return err
			}
		}
		const forget = "DELETE FROM refold_positions WHERE history = $1 AND projection = $2"
		if err := s.Tx.Exec(forget, data.Text(s.Schema.Name), data.Text(name)); err != nil {
			return err
		}
		delete(d.Projections, name)
	}
	return s.save(d)
}

// Scratch returns the tables that an online rebuild has yet to drop.
func (s *Session) Scratch() []string { return s.state.document.Scratch }

// SetScratch records the tables that an online rebuild has yet to drop.
func (s *Session) SetScratch(tables []string) error {
	d := s.state.document.clone()
	d.Scratch = tables
	return s.save(d)
}
