package bus_test

import (
	"os"
	"testing"

	"github.com/refold/refold/bus"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/replay"
)

func TestTheFirstReleasesBusOpens(t *testing.T) {
	for _, name := range []string{"release1-bus.sqlite3.gz", "release1-bus.sql.gz"} {
		t.Run(name, func(t *testing.T) {
			db := Stored(t, "../testdata/stores/"+name)
			before := db.Stamps()
			for _, readOnly := range []bool{true, false} {
				b := bus.New(db.Open(bus.Schema(), replay.Options{ReadOnly: readOnly, OnStale: replay.RefuseStale}))
				Equal(t, string(export(b)), string(Must(os.ReadFile("../testdata/sample.jsonl"))))
				Clean(t, b.Store())
			}
			b := bus.New(db.Open(bus.Schema()))
			Equal(t, Must(b.Send(ctx, bus.Message{From: "ann", To: "#release"})).Recipients, []string{"coder", "tester"})
			Must(b.Claim(ctx, bus.Claim{Agent: "ann", Resources: []string{"docs/**"}}))
			Must(b.Redact(ctx, bus.Redaction{Seq: 4, Reason: "a test"}))
			Clean(t, b.Store())
			Equal(t, db.Stamps(), before)
		})
	}
}
