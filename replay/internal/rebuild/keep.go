package rebuild

import (
	"slices"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/spill"
	"github.com/refold/refold/replay/internal/catalog"
)

// keeper copies the tables that a rebuild supersedes, for a build that runs beside this one. Each
// copy must equal its table at the switch, or that build's reads would go back in time. The
// keeper must be closed.
type keeper struct {
	plan    []catalog.Keeping
	mirrors []*mirror
}

// mirror is a live table's rows, on their way to a kept one.
type mirror struct {
	catalog.Mirror
	rows    spill.Spool
	changes *trailReader // for an online rebuild
}

func newKeeper(s *catalog.Session, job job) (*keeper, error) {
	if !job.KeepsSuperseded {
		return &keeper{}, nil
	}
	plan, err := s.Roster().PlanKeeping(job.Projections)
	k := &keeper{plan: plan}
	for _, keeping := range plan {
		for _, c := range keeping.Mirrors {
			k.mirrors = append(k.mirrors, &mirror{Mirror: c, changes: newTrailReader(c.To.Named(c.From.Name))})
		}
	}
	return k, err
}

// read sets aside the live table's rows.
func (c *mirror) read(db backend.Inspector) error {
	var e spill.Entry
	for row, err := range db.Scan(c.From, c.To.Names()) {
		if err != nil {
			return err
		}
		e.Pack(row, c.To.Keys)
		if err := c.rows.Add(e); err != nil {
			return err
		}
	}
	return nil
}

// follow gives sink what writers have done to the live table since the last call.
func (c *mirror) follow(db backend.Querier, sink data.Sink) error {
	latest := map[string]backend.TrailEntry{}
	err := c.changes.readNew(db, func(entry backend.TrailEntry) { latest[data.Leading(entry.Row, c.To.Keys)] = entry })
	if err != nil {
		return err
	}
	var rows [data.Ops]data.Batch
	for key, entry := range latest {
		if entry.Event == backend.RowRemoved {
			rows[data.Delete].Add([]byte(key), len(key), data.Origin{})
		} else {
			rows[data.Upsert].Add([]byte(entry.Row), len(key), data.Origin{})
		}
	}
	for op := range rows {
		if rows[op].Len() == 0 {
			continue
		}
		if err := sink(data.Change{Table: c.To, Op: data.Op(op), Rows: rows[op].Take()}); err != nil {
			return err
		}
	}
	return nil
}

// addTablesTo has a build stage the kept tables along with its own.
func (k *keeper) addTablesTo(b *build) {
	for _, c := range k.mirrors {
		b.replace(c.To, c.Existing, new(TableResult))
	}
}

// drain gives sink the rows of every mirror.
func (k *keeper) drain(sink data.Sink) error {
	for _, c := range k.mirrors {
		if err := c.rows.Drain(c.To, nil, sink); err != nil {
			return err
		}
	}
	return nil
}

// uncorrected returns the mirrors whose live tables will be replaced or dropped.
func (k *keeper) uncorrected(correctors []*corrector) []*mirror {
	return slices.DeleteFunc(slices.Clone(k.mirrors), func(c *mirror) bool {
		return slices.ContainsFunc(correctors, func(p *corrector) bool { return p.shape.Name == c.From.Name })
	})
}

func (k *keeper) close() {
	for _, c := range k.mirrors {
		c.rows.Close()
	}
}
