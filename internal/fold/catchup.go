package fold

import (
	"context"
	"errors"
	"math/bits"
	"time"

	"github.com/refold/refold/internal/history"
)

const (
	// A catch-up's pages start small, and grow while they are folded whole.
	firstPageRecords, mostPageRecords = 256, 4096
	// longestFold keeps slow handlers from going on for long with nothing stored.
	longestFold = 250 * time.Millisecond
)

// PageSize is how many records a catch-up will read next. The zero PageSize is that of its first page.
type PageSize struct{ records int }

// CatchUp feeds a live pass from history, a page at a time.
type CatchUp struct {
	pass *LivePass
	span history.Span // its After moves on with each page
	size *PageSize
}

// NewCatchUp reads only the kinds and the capabilities that the pass's handlers need. It keeps size up to date.
func NewCatchUp(pass *LivePass, size *PageSize) *CatchUp {
	if size.records == 0 {
		size.records = firstPageRecords
	}
	return &CatchUp{pass: pass, span: pass.neededSpan(), size: size}
}

// Position returns the last seq examined.
func (c *CatchUp) Position() int64 { return c.span.After }

// FoldPage folds the next page of records, up to head. Their rows stay in the pass.
func (c *CatchUp) FoldPage(ctx context.Context, from history.Reader, head int64) error {
	c.span.Through = head
	c.span.Limit = c.size.records
	page, err := from.ReadPage(c.span)
	if err != nil {
		return err
	}
	err = c.pass.FoldBatch(page.Len(), func() (bool, error) { return false, c.handleAll(ctx, page) })
	if err != nil {
		return err
	}
	c.span.After = page.Through
	if page.Through < head { // A power of two keeps the number of prepared statements small.
		c.size.records = min(1<<bits.Len(uint(page.Room)), mostPageRecords)
	}
	return nil
}

// FoldPages is FoldPage for as many pages as the pass has room for. A row that many of them write is then written once.
func (c *CatchUp) FoldPages(ctx context.Context, from history.Reader, head int64) error {
	for start := time.Now(); ; {
		if err := c.FoldPage(ctx, from, head); err != nil {
			return err
		}
		if c.Position() == head || c.pass.isOverfull() || time.Since(start) > 2*longestFold {
			return nil
		}
	}
}

// handleAll cuts the page short where its fold has taken enough memory or time.
func (c *CatchUp) handleAll(ctx context.Context, page *history.Page) error {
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
