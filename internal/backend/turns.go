package backend

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"time"
)

// Turns lets a number of goroutines at a time use something, and queues the rest.
type Turns chan struct{}

// Take waits for a turn. It reports false if none came within the timeout.
func (t Turns) Take(ctx context.Context, timeout time.Duration) (bool, error) {
	select {
	case t <- struct{}{}:
		return true, nil
	default:
	}
	select {
	case t <- struct{}{}:
		return true, nil
	case <-ctx.Done():
		return false, ctx.Err()
	case <-time.After(timeout):
		return false, nil
	}
}

// TakeToWrite queues behind a store's other writers, until the timeout has passed since start.
func (t Turns) TakeToWrite(ctx context.Context, start time.Time, timeout time.Duration) error {
	taken, err := t.Take(ctx, timeout-time.Since(start))
	if err == nil && !taken {
		return fmt.Errorf("%w (this Store has the lock: inside Write, use its Tx)", Locked(timeout))
	}
	return err
}

// Return ends a turn.
func (t Turns) Return() { <-t }

type waitedKey struct{}

// HavingWaited returns a context for a transaction that has already spent so much of its timeout in a queue.
func HavingWaited(ctx context.Context, waited time.Duration) context.Context {
	return context.WithValue(ctx, waitedKey{}, waited)
}

// WaitStart returns the time from which the timeout of a transaction that begins now is counted.
func WaitStart(ctx context.Context) time.Time {
	waited, _ := ctx.Value(waitedKey{}).(time.Duration)
	return time.Now().Add(-waited)
}

// LockNumber returns the number that stands for a named lock, in every process and release.
func LockNumber(name string) uint64 {
	sum := sha256.Sum256([]byte(name))
	return binary.BigEndian.Uint64(sum[:])
}
