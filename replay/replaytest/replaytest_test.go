package replaytest

import (
	"testing"
	"time"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/replay/postgres"
	"github.com/refold/refold/typedtable"
)

type reading struct {
	Seq   int64 `db:"seq,key"`
	Value int   `db:"value"`
}

var (
	ticked   = capability.NewKind("ticked")
	readings = typedtable.New[int64, reading]("readings")
)

// ticks is two records, and a projection that stores what meter gives for each.
func ticks(t *testing.T, meter func() func() int) *Scenario {
	t.Helper()
	return Given(t, replay.Schema{Name: "t", Kinds: []*capability.Kind{ticked}, Projections: []*projection.Projection{
		projection.New("readings", projection.Stamp{}, func(p *projection.Plan) {
			out, value := projection.Emit(p, readings), meter()
			p.On(ticked, func(h capability.Header) error {
				out.Add(reading{h.Seq, value()})
				return nil
			})
		}),
	}}, ticked.New()).When(ticked.New())
}

func TestTheKitSaysWhatIsWrong(t *testing.T) {
	shared := 0
	for says, meter := range map[string]func() func() int{
		"reads the clock":              func() func() int { return func() int { return time.Now().Year() } },
		"state in a captured variable": func() func() int { return func() int { shared++; return shared } },
		"value is 1, should be 2":      func() func() int { n := 0; return func() int { n++; return n } },
		"(- wanted, + stored):\n  seq=1 value=7\n+ seq=2 value=7\n- seq=2 value=8": func() func() int { return func() int { return 7 } },
	} {
		_, err := ticks(t, meter).run(false, []Expectation{Rows(readings, reading{2, 8}, reading{1, 7})})
		dbtest.Refused(t, err, says)
	}
	seven := func() func() int { return func() int { return 7 } }
	dbtest.Refused(t, dbtest.Err(ticks(t, seven).run(true, nil)), "should have been refused")
	ticks(t, seven).Then(Rows(readings, reading{1, 7}, reading{2, 7}))
}

func TestAStepMayUseTheTestsContext(t *testing.T) {
	seven := func() func() int { return func() int { return 7 } }
	ticks(t, seven).WhenWrite(func(tx *replay.Tx) error {
		_, err := tx.SQL().ExecContext(t.Context(), "SELECT 1")
		return err
	}).Then(Rows(readings, reading{1, 7}, reading{2, 7}))
}

func TestTheKitReportsProblemsAndStrays(t *testing.T) {
	noted := capability.NewKind("noted", capability.New[struct {
		N int `db:"n"`
	}]("note"))
	for says, sql := range map[string]string{
		"stray row in t_note": "INSERT INTO t_note VALUES (9, 9)",
		"t_note has lost the": "DROP TRIGGER " + backend.ObjectName("t_note", "no", "update"),
	} {
		step := func(tx *replay.Tx) error { return dbtest.Err(tx.SQL().ExecContext(t.Context(), sql)) }
		_, err := Given(t, replay.Schema{Name: "t", Kinds: []*capability.Kind{noted}}).WhenWrite(step).run(false, nil)
		dbtest.Refused(t, err, says)
	}
}

func TestAScenarioRunsOnPostgreSQL(t *testing.T) {
	url := dbtest.Postgres(t).Target
	clock := func() func() int { return func() int { return time.Now().Year() } }
	dbtest.Refused(t, dbtest.Err(ticks(t, clock).On(postgres.Backend(), url).run(false, nil)), "reads the clock")
	seven := func() func() int { return func() int { return 7 } }
	ticks(t, seven).On(postgres.Backend(), url).WhenWrite(func(tx *replay.Tx) error {
		return dbtest.Err(tx.SQL().ExecContext(t.Context(), "SELECT pg_backend_pid()"))
	}).Then(Rows(readings, reading{1, 7}, reading{2, 7}))
}
