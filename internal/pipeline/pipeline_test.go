package pipeline_test

import (
	"errors"
	"testing"

	"github.com/refold/refold/internal/data"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/internal/pipeline"
)

var errProducer, errConsumer = errors.New("the producer's"), errors.New("the consumer's")

func TestTheErrorOfTheEarliestItemIsReported(t *testing.T) {
	for _, run := range []func(int, func(func(int) error) error, func(int) error) error{pipeline.Ahead[int], pipeline.Behind[int]} {
		for failAt, want := range map[int]error{3: errConsumer, 99: errProducer} {
			var seen []int
			err := run(8, func(send func(int) error) error {
				for i := range 5 {
					_ = send(i)
				}
				return errProducer
			}, func(i int) error {
				if i == failAt {
					return errConsumer
				}
				seen = append(seen, i)
				return nil
			})
			Is(t, err, want)
			Equal(t, seen, []int{0, 1, 2, 3, 4}[:min(failAt, 5)])
		}
	}
}

func TestReadingAheadKeepsRowsAndEndsWithItsReader(t *testing.T) {
	const rows = 200_000
	ended := false
	counting := func(yield func([]data.Value, error) bool) {
		defer func() { ended = true }()
		for i := range int64(rows) {
			if !yield([]data.Value{data.Int(i)}, nil) {
				return
			}
		}
		yield(nil, errProducer)
	}
	var next int64
	var last error
	for row, err := range pipeline.ReadAhead(counting) {
		last = err
		if err == nil && row[0].Int == next {
			next++
		}
	}
	Equal(t, next, rows)
	Is(t, last, errProducer)

	ended = false
	for _, err := range pipeline.ReadAhead(counting) {
		Check(t, err)
		break
	}
	Equal(t, ended, true)
}
