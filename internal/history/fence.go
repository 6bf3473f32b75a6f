package history

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/refold/refold/internal/backend"
)

// Settle returns a position at or below which no more records will commit, so that a snapshot which
// begins afterwards has them all. It tells waiting of each transaction that holds it up for a second.
//
// On PostgreSQL a lower position can commit after a higher one. But its transaction drew it from the
// sequence first, and keeps a lock on that until it ends. So it is enough to read the head, list
// the holders of that lock, and wait for those. This misses a position that was drawn in an earlier
// transaction, or from a session's cache. The catalog's count of records catches that afterwards.
func (h *Adopted) Settle(ctx context.Context, log backend.Tx, timeout time.Duration, waiting func(string)) (int64, error) {
	head, err := backend.Integer(log.Stream(h.HeadQuery()))
	if err != nil || h.log.Ordered {
		return head, err
	}
	sequence, err := log.Sequence(h.log.Sequence, h.selectPositions(""))
	if errors.Is(err, backend.ErrNoSequence) {
		return 0, h.refuse(fmt.Errorf("%w; name the sequence, or say that positions are ordered if they commit in order", err))
	}
	if sequence == 0 || err != nil {
		return head, err
	}
	open, err := log.OpenWriters(sequence)
	start, told := time.Now(), ""
	for len(open) > 0 && err == nil {
		waited := time.Since(start)
		if waited >= timeout {
			const format = "%w: %s may yet commit a record at or below position %d of the log; wait for it to end, or end it"
			return 0, fmt.Errorf(format, backend.ErrLocked, open[0].Name, head)
		}
		if waited >= time.Second && told != open[0].Name {
			told = open[0].Name
			waiting(told)
		}
		if err := backend.Sleep(ctx, min(time.Millisecond+waited/4, 200*time.Millisecond)); err != nil {
			return 0, err
		}
		var now []backend.OpenWriter
		now, err = log.OpenWriters(sequence)
		open = stillAwaited(open, now)
	}
	return head, err
}

// stillAwaited returns those of the open writers that were awaited. One that seems to have ended may
// have been prepared instead, and could then be any of the prepared ones.
func stillAwaited(awaited, open []backend.OpenWriter) []backend.OpenWriter {
	mayBePrepared := slices.ContainsFunc(awaited, func(w backend.OpenWriter) bool { return !w.Prepared && !slices.Contains(open, w) })
	return slices.DeleteFunc(open, func(w backend.OpenWriter) bool {
		return !slices.Contains(awaited, w) && (!mayBePrepared || !w.Prepared)
	})
}

// FenceWarning says why Settle could miss a writer of this log, or is "".
func (h *Adopted) FenceWarning(log backend.Tx) (string, error) {
	if h.log.Ordered {
		return "", nil
	}
	sequence, err := log.Sequence(h.log.Sequence, h.selectPositions(""))
	if err != nil {
		return "", err
	}
	reason, err := log.UnseenWriters(sequence, h.selectPositions(""))
	if reason == "" {
		return "", err
	}
	return "a record that commits late could be missed, since " + reason + "; --status or a comparison would then show the projection as stale", err
}
