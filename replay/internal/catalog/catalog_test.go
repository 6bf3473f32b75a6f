package catalog_test

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/internal/fold"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/table"
	"github.com/refold/refold/replay/internal/catalog"
)

var (
	ctx          = context.Background()
	sold, closed = &history.Kind{Name: "sold"}, &history.Kind{Name: "closed"}
)

// declare returns a projection that keeps one table. No handler runs in these tests.
func declare(name, tableName string, version int, kind *history.Kind, consults ...*fold.Projection) *fold.Projection {
	kept := []*table.Table{table.New(&data.Shape{Name: tableName, Keys: 1, Columns: []data.Column{{Name: "k", Type: data.TypeInt}}}, nil)}
	p := &fold.Projection{Name: name, Version: version, Kinds: []*history.Kind{kind}, Tables: kept, Keeps: kept}
	for _, other := range consults {
		p.Consults = append(p.Consults, other.Keeps[0])
	}
	return p
}

func compile(inline []*fold.Projection, deferred ...*fold.Projection) (*catalog.Schema, error) {
	return catalog.NewSchema("till", Must(history.NewOwn("till", []*history.Kind{sold, closed})), inline, deferred)
}

// build is one build on a database, whose history is a sale, a closing and a sale.
type build struct {
	*catalog.Database
	t *testing.T
}

func newBuild(t *testing.T, db DB, projections ...*fold.Projection) build {
	b := build{&catalog.Database{Backend: db.Backend(time.Minute), Schema: Must(compile(projections)), Logger: slog.Default(), SideBySide: true}, t}
	b.write((*catalog.Session).Evolve)
	if db.Rows("SELECT count(*) FROM till_row")[0] == "0" {
		db.Exec("INSERT INTO till_row VALUES (1, 'sold', 0), (2, 'closed', 0), (3, 'sold', 0)")
	}
	return b
}

func (b build) write(fn func(*catalog.Session) error) {
	b.t.Helper()
	Check(b.t, b.TransactUncached(ctx, backend.Bulk, fn))
}

// record does to the catalog what a rebuild through a seq would.
func (b build) record(through int64, placement catalog.Placement, name string) {
	b.write(func(s *catalog.Session) error {
		built := []*catalog.Projection{b.Schema.Named(name).At(placement)}
		for _, part := range catalog.Parts(built...) {
			if shape := part.Fold.Tables[0].Shape; s.Table(shape.Name) == nil {
				Check(b.t, s.Tx.Create(shape))
			}
		}
		return s.Roster().RecordBuilt(built, through, 0, Must(s.Roster().PlanKeeping(built)))
	})
}

func (b build) states() (states []string) {
	b.write(func(s *catalog.Session) error {
		for _, status := range append(Must(s.Statuses()), s.Roster().Retired()...) {
			states = append(states, fmt.Sprint(status.Name, " ", status.State))
		}
		return nil
	})
	return states
}

var shared = catalog.Placement{}

// A store holds these names, so they can never change.
func TestTheNamesOfTwins(t *testing.T) {
	stock := declare("stock", "stock", 1, sold)
	schema := Must(compile([]*fold.Projection{stock}, declare("report", "report", 1, sold, stock)))
	var tables []string
	for _, p := range catalog.Parts(schema.Named("stock@deferred"), schema.Named("report").At(catalog.Placement{Kept: true, Private: true})) {
		tables = append(tables, p.Name+" "+p.Tables[0])
	}
	Equal(t, tables, []string{
		"stock@deferred refold_deferred_stock_059e81a1",
		"stock@report@15e7e91a refold_private_15e7e91a_stock_0578acd7",
		"report refold_kept_15e7e91a_report_89d4c807",
	})
}

func TestOnlyANameThatATwinNeedsIsRefused(t *testing.T) {
	stock, namesake := declare("stock", "stock", 1, sold), declare("stock@deferred", "other", 1, sold)
	Must(compile([]*fold.Projection{stock, namesake}))
	for _, inline := range [][]*fold.Projection{{stock, namesake}, {namesake, stock}} {
		Refused(t, Err(compile(inline, declare("report", "report", 1, sold, stock))), "stock@deferred", "rename it")
	}

	// A name that only looks like a kept copy's is an ordinary projection's.
	db := SQLite(t)
	newBuild(t, db, declare("a@0123abcd", "a", 1, sold)).record(3, shared, "a@0123abcd")
	newBuild(t, db).write(func(s *catalog.Session) error {
		Equal(t, s.Roster().Retired()[0].Reason, "this build does not declare it")
		return nil
	})
}

func TestASkipReachesOnlyWhatHasReadItsRecord(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		closings := declare("closings", "closings", 1, closed)
		b := newBuild(t, db, closings, declare("sales", "sales", 1, sold), declare("early", "early", 1, closed), declare("reader", "reader", 1, sold, closings))
		for name, through := range map[string]int64{"closings": 3, "sales": 3, "early": 1, "reader": 3} {
			b.record(through, shared, name)
		}
		b.write(func(s *catalog.Session) error { return s.SkipList().Edit([]int64{2}, nil) })
		Equal(t, b.states(), []string{"closings stale", "sales current", "early behind", "reader stale"})
		b.record(3, shared, "closings")
		Equal(t, b.states()[3], "reader stale")

		// Once it has gone past the record without reading it, it is putting that back which reaches it.
		b.write(func(s *catalog.Session) error {
			Check(t, s.Evolve())
			return s.Positions().Advance(Must(s.Positions().MovesTo([]*catalog.Projection{b.Schema.Named("early")}, 3)), make([]bool, 4))
		})
		Equal(t, b.states()[2], "early current")
		b.write(func(s *catalog.Session) error { return s.SkipList().Edit(nil, []int64{2}) })
		Equal(t, b.states()[:3], []string{"closings stale", "sales current", "early stale"})
	})
}

func TestPrivateTwinsLastAsLongAsTheirReader(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		stock := declare("stock", "stock", 1, sold)
		b := newBuild(t, db, stock, declare("report", "report", 1, sold, stock))
		b.record(3, shared, "stock")
		b.record(1, shared, "report")
		Equal(t, b.states(), []string{"stock current", "report stale"})
		b.record(1, catalog.Placement{Private: true}, "report")
		Equal(t, b.states(), []string{"stock current", "report behind"})

		// An earlier release moves the reader on, and knows nothing of its twin.
		db.Exec("UPDATE refold_positions SET seq = 3 WHERE projection = 'report'")
		Equal(t, b.states()[1], "report behind")
		b.record(3, shared, "report")
		Equal(t, db.Tables("refold_private"), nil)

		b.record(3, catalog.Placement{Private: true}, "report")
		newBuild(t, db, stock).write(func(s *catalog.Session) error { return s.Roster().DropRetired([]string{"report"}) })
		Equal(t, db.Tables("refold_private"), nil)
	})
}

func TestACopyExpiresOnlyIfItsBuildIsKnownToHaveGone(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		var builds []build
		for version := range 5 {
			builds = append(builds, newBuild(t, db, declare("stock", "stock", version, sold)))
			builds[version].record(3, shared, "stock")
			if version == 0 { // An earlier release made this one.
				db.Exec(`UPDATE refold_catalog SET document = replace(document, ',"leases":true', '')`)
			}
		}
		expired := func() (n int) {
			builds[4].write(func(s *catalog.Session) error {
				n = len(Must(s.Roster().Expired()))
				return nil
			})
			return n
		}
		Equal(t, []int{len(builds[4].states()), expired()}, []int{5, 2}) // Versions 1 and 2 have gone, and 3 is for a rollback.
		Check(t, builds[1].Lease(ctx, "one", time.Hour))
		Check(t, builds[1].Lease(ctx, "another", time.Hour))
		Check(t, builds[2].Lease(ctx, "lapsed", -time.Minute))
		Equal(t, expired(), 1)
		Check(t, builds[1].EndLease(ctx, "one"))
		Equal(t, expired(), 1)
		Check(t, builds[1].EndLease(ctx, "another"))
		Equal(t, expired(), 2)
	})
}
