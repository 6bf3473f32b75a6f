// Package replayotel reports a store's work through OpenTelemetry. It is a package of its own so
// that other programs do not link that. Pass [Observer] in replay.Options.
//
// Each span is a child of the one in the caller's context:
//
//	refold.write              a write transaction, from the call to the commit
//	refold.write_lock_wait    its wait for the write lock
//	refold.rebuild            a rebuild or an upgrade
//	refold.rebuild_lock_wait  its wait for the rebuild lock
//	refold.compare            a comparison
//	refold.deliver            one try of a subscriber at one record
//
// Every span and metric has the attribute refold.history. The metrics are:
//
//	refold.append.duration  seconds that each committed write of records took
//	refold.lag              the head less the position, by refold.projection or refold.subscription
//	refold.failures         by refold.operation and error.type, and by projection or subscription
//	refold.drift            rows that differed at the last comparison, by refold.table
//
// error.type is locked, unavailable, unknown_outcome, bad_record, stale, cancelled or other. An
// error that your own function returns from a write is other.
package replayotel

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/internal/observe"
	"github.com/refold/refold/replay"
)

// Options says where spans and metrics go. The zero value uses OpenTelemetry's global providers.
type Options struct {
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
}

const scope = "github.com/refold/refold"

// Observer returns the observer to pass in replay.Options. Any number of stores may share it.
func Observer(options Options) replay.Observer {
	if options.TracerProvider == nil {
		options.TracerProvider = otel.GetTracerProvider()
	}
	if options.MeterProvider == nil {
		options.MeterProvider = otel.GetMeterProvider()
	}
	return link.Hide[observe.Observer](options.observe)
}

// store is the instruments of one store.
type store struct {
	history  attribute.KeyValue
	tracer   trace.Tracer
	appends  metric.Float64Histogram
	failures metric.Int64Counter
	drift    metric.Int64Gauge
	lag      metric.Registration
}

func (o Options) observe(history string, lags func(context.Context) ([]observe.Lag, error)) (observe.Store, error) {
	meter := o.MeterProvider.Meter(scope)
	appends, appendsErr := meter.Float64Histogram("refold.append.duration", metric.WithUnit("s"),
		metric.WithDescription("Time of a write that appended records, with its wait for the lock"),
		metric.WithExplicitBucketBoundaries(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 5, 30))
	failures, failuresErr := meter.Int64Counter("refold.failures", metric.WithUnit("{failure}"), metric.WithDescription("Work that failed"))
	drift, driftErr := meter.Int64Gauge("refold.drift", metric.WithUnit("{row}"), metric.WithDescription("Rows that differ from a replay"))
	lag, lagErr := meter.Int64ObservableGauge("refold.lag", metric.WithUnit("{seq}"), metric.WithDescription("The head less a position"))
	if err := errors.Join(appendsErr, failuresErr, driftErr, lagErr); err != nil {
		return nil, err
	}
	s := &store{history: attribute.String("refold.history", history), appends: appends, failures: failures, drift: drift}
	s.tracer = o.TracerProvider.Tracer(scope)
	var err error
	s.lag, err = meter.RegisterCallback(func(ctx context.Context, to metric.Observer) error {
		all, err := lags(ctx)
		for _, l := range all {
			to.ObserveInt64(lag, l.Seqs, metric.WithAttributes(s.about(l.Subject)...))
		}
		return err
	}, lag)
	return s, err
}

func (s *store) about(subject observe.Subject) []attribute.KeyValue {
	if subject == (observe.Subject{}) {
		return []attribute.KeyValue{s.history}
	}
	return []attribute.KeyValue{s.history, attribute.String("refold."+subject.Type, subject.Name)}
}

func (s *store) Start(ctx context.Context, operation observe.Operation) (context.Context, func(observe.Outcome)) {
	start := time.Now()
	ctx, span := s.tracer.Start(ctx, "refold."+string(operation))
	return ctx, func(outcome observe.Outcome) {
		defer span.End()
		span.SetAttributes(s.about(outcome.Subject)...)
		if outcome.Err != nil {
			span.RecordError(outcome.Err)
			span.SetStatus(codes.Error, errorType(outcome.Err))
		}
		switch {
		case operation == observe.WriteLockWait || operation == observe.RebuildLockWait:
			return // Its failure is counted once, as its operation's.
		case outcome.Err != nil:
			s.countFailure(ctx, string(operation), errorType(outcome.Err), outcome.Subject)
			return
		case operation == observe.Write && outcome.Records > 0:
			s.appends.Record(ctx, time.Since(start).Seconds(), metric.WithAttributes(s.history))
		}
		span.SetAttributes(attribute.Int64("refold.records", outcome.Records))
	}
}

func (s *store) Failed(ctx context.Context, what observe.Subject) {
	s.countFailure(ctx, "fold", "bad_record", what)
}

func (s *store) countFailure(ctx context.Context, operation, errorType string, subject observe.Subject) {
	about := append(s.about(subject), attribute.String("refold.operation", operation), attribute.String("error.type", errorType))
	s.failures.Add(ctx, 1, metric.WithAttributes(about...))
}

func (s *store) Compared(ctx context.Context, table string, differing int64) {
	s.drift.Record(ctx, differing, metric.WithAttributes(s.history, attribute.String("refold.table", table)))
}

func (s *store) Close() error { return s.lag.Unregister() }

func errorType(err error) string {
	_, isBad := errors.AsType[*capability.RecordError](err)
	_, isStale := errors.AsType[*replay.StaleError](err)
	switch {
	case errors.Is(err, replay.ErrLocked):
		return "locked"
	case errors.Is(err, replay.ErrUnavailable):
		return "unavailable"
	case errors.Is(err, replay.ErrUnknownOutcome):
		return "unknown_outcome"
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return "cancelled"
	case isBad:
		return "bad_record"
	case isStale:
		return "stale"
	}
	return "other"
}
