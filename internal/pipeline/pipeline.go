package pipeline

import (
	"cmp"
	"errors"
	"sync"
)

// Beside runs background on a new goroutine and foreground on the caller's, and
// waits for both.
func Beside(background, foreground func() error) (backgroundErr, foregroundErr error) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { backgroundErr = background() })
	foregroundErr = foreground()
	return // The deferred wait lets the goroutine set backgroundErr.
}

// Ahead runs produce in the background, up to depth items ahead of consume.
func Ahead[T any](depth int, produce func(send func(T) error) error, consume func(T) error) error {
	producer, consumer := connect(depth, produce, consume)
	producerErr, consumerErr := Beside(producer, consumer)
	return cmp.Or(consumerErr, producerErr)
}

// Behind runs consume in the background, up to depth items behind produce.
func Behind[T any](depth int, produce func(send func(T) error) error, consume func(T) error) error {
	producer, consumer := connect(depth, produce, consume)
	consumerErr, producerErr := Beside(consumer, producer)
	return cmp.Or(consumerErr, producerErr)
}

// errStopped ends a producer whose consumer has failed. No caller sees it, because
// the consumer's error comes from an earlier item, and so is the one reported.
var errStopped = errors.New("the next stage has stopped")

// connect joins a producer to a consumer by a queue, and returns the two stages.
func connect[T any](depth int, produce func(send func(T) error) error, consume func(T) error) (producer, consumer func() error) {
	queue := make(chan T, depth)
	stopped := make(chan struct{})
	send := func(item T) error {
		select {
		case <-stopped:
			return errStopped
		default:
		}
		select {
		case <-stopped:
			return errStopped
		case queue <- item:
			return nil
		}
	}
	producer = func() error {
		defer close(queue)
		return produce(send)
	}
	consumer = func() error {
		defer close(stopped)
		for item := range queue {
			if err := consume(item); err != nil {
				return err
			}
		}
		return nil
	}
	return producer, consumer
}
