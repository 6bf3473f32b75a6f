package replayotel_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/refold/refold/capability"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/replay/replayotel"
	"github.com/refold/refold/typedtable"
)

type tick struct {
	Seq int64 `db:"seq,key"`
}

var (
	ticked = capability.NewKind("ticked")
	ticks  = typedtable.New[int64, tick]("ticks")
	schema = replay.Schema{
		Name:  "clock",
		Kinds: []*capability.Kind{ticked},
		Projections: []*projection.Projection{projection.New("ticks", projection.Stamp{}, func(p *projection.Plan) {
			out := projection.Emit(p, ticks)
			p.On(ticked, func(h capability.Header) error { out.Add(tick{h.Seq}); return nil })
		})},
		Deferred: []*projection.Projection{projection.New("broken", projection.Stamp{}, func(p *projection.Plan) {
			p.On(ticked, func(capability.Header) error { return errors.New("broken") })
		})},
	}
)

// collect returns each point as a line. A histogram gives its count.
func collect(ctx context.Context, reader metric.Reader) (points []string) {
	var all metricdata.ResourceMetrics
	Must(0, reader.Collect(ctx, &all))
	for _, m := range all.ScopeMetrics[0].Metrics {
		add := func(about attribute.Set, value int64) {
			points = append(points, fmt.Sprint(m.Name, " ", about.Encoded(attribute.DefaultEncoder()), " ", value))
		}
		var numbers []metricdata.DataPoint[int64]
		switch data := m.Data.(type) {
		case metricdata.Histogram[float64]:
			add(data.DataPoints[0].Attributes, int64(data.DataPoints[0].Count))
		case metricdata.Sum[int64]:
			numbers = data.DataPoints
		case metricdata.Gauge[int64]:
			numbers = data.DataPoints
		}
		for _, p := range numbers {
			add(p.Attributes, p.Value)
		}
	}
	slices.Sort(points)
	return points
}

func TestSpansAndMetricsReachTheSDK(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		spans, reader := tracetest.NewSpanRecorder(), metric.NewManualReader()
		tracing := trace.NewTracerProvider(trace.WithSpanProcessor(spans))
		observer := replayotel.Observer(replayotel.Options{TracerProvider: tracing, MeterProvider: metric.NewMeterProvider(metric.WithReader(reader))})
		store := db.Open(schema, replay.Options{Observer: observer, Timeout: -1})
		spans.Reset()
		ctx, request := tracing.Tracer("test").Start(t.Context(), "request")
		Must(store.Append(ctx, ticked.New()))
		Must(store.Rebuild(ctx, replay.RebuildOptions{Only: []string{"ticks"}}))
		Check(t, db.Open(schema).Write(ctx, func(tx *replay.Tx) error {
			Is(t, Err(store.Append(ctx, ticked.New())), replay.ErrLocked)
			return Err(tx.Append(ticked.New()))
		}))
		db.Exec("DELETE FROM ticks")
		Must(store.Compare(ctx, replay.CompareOptions{}))
		Refused(t, store.CatchUp(ctx), "broken")
		request.End()

		names := map[string]string{}
		for _, span := range spans.Ended() {
			names[span.SpanContext().SpanID().String()] = span.Name()
		}
		var tree []string
		for _, span := range spans.Ended() {
			tree = append(tree, fmt.Sprint(names[span.Parent().SpanID().String()], " > ", span.Name(), " ", span.Status().Description))
		}
		Equal(t, tree, []string{
			"refold.write > refold.write_lock_wait ", "request > refold.write ",
			"refold.rebuild > refold.rebuild_lock_wait ", "request > refold.rebuild ",
			"refold.write > refold.write_lock_wait locked", "request > refold.write locked",
			"request > refold.compare ", " > request ",
		})
		Equal(t, collect(ctx, reader), []string{
			"refold.append.duration refold.history=clock 1",
			"refold.drift refold.history=clock,refold.table=ticks 2",
			"refold.failures error.type=bad_record,refold.history=clock,refold.operation=fold,refold.projection=broken 1",
			"refold.failures error.type=locked,refold.history=clock,refold.operation=write 1",
			"refold.lag refold.history=clock,refold.projection=broken 2",
			"refold.lag refold.history=clock,refold.projection=ticks 0",
		})
	})
}
