package replayotel_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/refold/refold/replay"
	"github.com/refold/refold/replay/examples/ledger"
	"github.com/refold/refold/replay/replayotel"
)

func Example() {
	dir, err := os.MkdirTemp("", "bank")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)

	// With no options, the observer uses OpenTelemetry's global providers.
	ctx, spans := context.Background(), tracetest.NewSpanRecorder()
	observer := replayotel.Observer(replayotel.Options{TracerProvider: trace.NewTracerProvider(trace.WithSpanProcessor(spans))})
	store, err := replay.Open(ctx, filepath.Join(dir, "bank.db"), ledger.Schema, replay.Options{Observer: observer})
	if err != nil {
		log.Panic(err)
	}
	defer store.Close()

	spans.Reset()
	if err := store.Write(ctx, func(tx *replay.Tx) error { return ledger.Deposit(tx, "ann", 500) }); err != nil {
		log.Panic(err)
	}
	for _, span := range spans.Ended() {
		fmt.Println(span.Name())
	}
	// Output:
	// refold.write_lock_wait
	// refold.write
}
