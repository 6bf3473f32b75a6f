package catalog

import (
	"fmt"
	"slices"

	"github.com/refold/refold/internal/advice"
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
				return s.refuseTakenTable(name, p.Name, owner)
			}
		}
	}
	return nil
}

func (s *Session) refuseTakenTable(table, projection, owner string) error {
	taken := fmt.Sprintf("table %s of projection %s belongs to projection %s", table, projection, owner)
	if s.Schema.Named(owner) != nil {
		return backend.Incompatible("%s; rebuild both together", taken)
	}
	return backend.Incompatible("%s, which this build does not declare; once no running build does, %s", taken, advice.Drop(owner))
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
		if existed && was.Stamp != p.stamp {
			superseded = append(superseded, was.Stamp)
		} else if was.Details != "" {
			superseded = append(superseded, identity(was.Stamp, was.Details))
		}
		isThisBuild := func(stamp string) bool { return stamp == p.stamp || stamp == identity(p.stamp, p.details) }
		d.Projections[p.Name] = projectionEntry{
			Version:    p.Fold.Version,
			Stamp:      p.stamp,
			Details:    p.details,
			Superseded: slices.DeleteFunc(superseded, isThisBuild),
			Tables:     p.Tables,
			Skipped:    d.Skipped,
		}
		delete(d.Dropped, p.Name)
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
	if d.Dropped == nil {
		d.Dropped = map[string][]string{}
	}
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
		d.Dropped[name] = append(entry.Superseded, entry.Stamp)
	}
	return s.save(d)
}
