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

// TakeToWrite queues behind a store's other writers.
func (t Turns) TakeToWrite(ctx context.Context, timeout time.Duration) error {
	taken, err := t.Take(ctx, timeout)
	if err == nil && !taken {
		return fmt.Errorf("%w (this Store has the lock: inside Write, use its Tx)", Locked(timeout))
	}
	return err
}

// Return ends a turn.
func (t Turns) Return() { <-t }

// LockNumber returns the number that stands for a named lock, in every process and release.
func LockNumber(name string) uint64 {
	sum := sha256.Sum256([]byte(name))
	return binary.BigEndian.Uint64(sum[:])
}
