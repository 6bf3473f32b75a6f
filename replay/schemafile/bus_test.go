package schemafile_test

import (
	"bytes"
	"testing"

	"github.com/refold/refold/bus"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/internal/dev/workload"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/replay/schemafile"
)

func TestAFileFoldsTheBusAsGoDoes(t *testing.T) {
	t.Parallel()
	for seed := range uint64(5) {
		inGo, inFile := SQLite(t), SQLite(t)
		var history bytes.Buffer
		Check(t, workload.Write(&history, seed, 1500))
		b := Must(bus.Open(ctx, inGo.Target, replay.Options{RelaxedSync: true}))
		Must(b.Import(ctx, &history))
		Check(t, b.Close())

		inFile.Open(Must(schemafile.Load("testdata/bus.star")), replay.Options{LogTarget: inGo.Target})
		for _, query := range []string{
			"SELECT channel, agent, seq FROM channel_members ORDER BY 1, 2",
			"SELECT channel, messages, last_seq FROM channel_activity ORDER BY 1",
			"SELECT resource, claim_seq, owner, until FROM held_resources ORDER BY 1",
			"SELECT operation_id, seq FROM claim_operations ORDER BY 1",
		} {
			want := inGo.Rows(query)
			Equal(t, len(want) > 0, true)
			Equal(t, inFile.Rows(query), want)
		}
	}
}
