package replay_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/replay"
)

func TestOverallProgressRisesThroughEveryPhase(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		fill(t, db.Open(shop), 1000)
		var phases []string
		var fractions []float64
		store := db.Open(shop, replay.Options{OverallProgress: func(phase string, fraction float64) {
			phases, fractions = append(phases, phase), append(fractions, fraction)
		}})
		went := func(err error, want string) {
			t.Helper()
			Check(t, err)
			Equal(t, strings.Join(slices.Compact(phases), ", "), want)
			Equal(t, slices.IsSorted(fractions) && fractions[0] == 0 && slices.Max(fractions) > 0.9 && slices.Max(fractions) <= 1, true)
			phases, fractions = nil, nil
		}
		const plain = "replaying, writing, comparing, publishing, committing"
		went(Err(store.Rebuild(ctx, replay.RebuildOptions{})), plain)
		went(Err(store.Rebuild(ctx, replay.RebuildOptions{Online: true})), "replaying, comparing, catching up, publishing, committing")
		went(Err(store.Compare(ctx, replay.CompareOptions{})), "replaying, comparing, checking pages")
		went(Err(store.Copy(ctx, filepath.Join(t.TempDir(), "copy.db"), replay.CopyOptions{})), "copying, "+plain)
	})
}
