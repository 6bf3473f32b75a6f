package bus_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/refold/refold/bus"
	"github.com/refold/refold/replay"
)

// BenchmarkSend is for profiling. scripts/bench gives the figures, as ratios.
func BenchmarkSend(b *testing.B) {
	sender, err := bus.Open(b.Context(), filepath.Join(b.TempDir(), "bus.db"), replay.Options{RelaxedSync: true})
	if err != nil {
		b.Fatal(err)
	}
	defer sender.Close()
	for _, agent := range strings.Fields("a b c d e f") {
		if _, err := sender.Join(b.Context(), agent, "#build"); err != nil {
			b.Fatal(err)
		}
	}
	message := bus.Message{From: "a", To: "#build", Text: strings.Repeat("x", 600)}
	b.ReportAllocs()
	for b.Loop() {
		if _, err := sender.Send(b.Context(), message); err != nil {
			b.Fatal(err)
		}
	}
}
