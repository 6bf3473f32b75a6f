package fold

import (
	"context"
	"errors"
	"math/bits"
	"time"

	"github.com/refold/refold/internal/history"
)

const (
	// A catch-up's batches start small, and grow while they are folded whole.
	firstBatchRecords, mostBatchRecords = 256, 4096
	// longestFold keeps slow handlers from going on for long with nothing stored.
	longestFold = 250 * time.Millisecond
)

// BatchSize is how many records a catch-up will try next. The zero BatchSize is that of its first batch.
type BatchSize struct{ records int }

// CatchUp feeds a live pass from history, a batch at a time.
type CatchUp struct {
	pass *LivePass
	span history.Span // its After moves on with each batch
	size *BatchSize
}

// NewCatchUp reads only the kinds and the capabilities that the pass's handlers need. It keeps size up to date.
func NewCatchUp(pass *LivePass, size *BatchSize) *CatchUp {
	if size.records == 0 {
		size.records = firstBatchRecords
	}
	return &CatchUp{pass: pass, span: pass.neededSpan(), size: size}
}

// Position returns the last seq examined.
func (c *CatchUp) Position() int64 { return c.span.After }

// FoldNext folds some of the records that follow, up to head. Their rows stay in the pass, which
// must be drained before the next call.
func (c *CatchUp) FoldNext(ctx context.Context, from history.Reader, head int64) error {
	c.span.Through = head
	c.span.Limit = c.size.records
	page, err := from.ReadPage(c.span)
	if err != nil {
		return err
	}
	err = c.pass.FoldBatch(page.Len(), func() (bool, error) { return false, c.foldPage(ctx, page) })
	if err != nil {
		return err
	}
	c.span.After = page.Through
	if page.Through < head { // A power of two keeps the number of prepared statements small.
		c.size.records = min(1<<bits.Len(uint(page.Room)), mostBatchRecords)
	}
	return nil
}

// foldPage cuts the page short where its fold has taken enough memory or time.
func (c *CatchUp) foldPage(ctx context.Context, page *history.Page) error {
	start := time.Now()
	folded := 0
	err := page.Each(c.pass.record, func() error {
		if err := c.pass.Handle(); err != nil {
			return err
		}
		folded++
		if c.pass.isOverfull() || time.Since(start) > longestFold {
			return errEnough
		}
		return ctx.Err()
	})
	if errors.Is(err, errEnough) {
		page.Cut(folded)
		return nil
	}
	return err
}
