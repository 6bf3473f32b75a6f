package pipeline

import (
	"cmp"
	"errors"

	"github.com/refold/refold/internal/data"
)

const (
	// There are enough pages to keep a cursor going while its consumer sorts a buffer.
	pagesAhead = 8
	pageValues = 16384
	pageBytes  = 1 << 20

	changesBehind = 4
)

// WriteBehind runs fill with a sink that hands its changes to sink in the background.
func WriteBehind(sink data.Sink, fill func(data.Sink) error) error {
	produce := func(send func(data.Change) error) error { return fill(send) }
	return Behind(changesBehind, produce, sink)
}

// page is some rows of a result, end to end.
type page struct {
	values []data.Value
	width  int
	bytes  int
}

var errEnough = errors.New("the reader wants no more rows")

// ReadAhead steps through rows in the background, some pages ahead of the reader.
func ReadAhead(rows data.Rows) data.Rows {
	return func(yield func([]data.Value, error) bool) {
		// The reader hands back the memory of each page that it has finished.
		spare := make(chan []data.Value, pagesAhead+4)
		produce := func(send func(page) error) error { return sendPages(rows, spare, send) }
		err := Ahead(pagesAhead, produce, func(p page) error {
			for i := 0; i < len(p.values); i += p.width {
				if !yield(p.values[i:i+p.width], nil) {
					return errEnough
				}
			}
			clear(p.values)
			spare <- p.values[:0]
			return nil
		})
		if err != nil && !errors.Is(err, errEnough) {
			yield(nil, err)
		}
	}
}

func sendPages(rows data.Rows, spare <-chan []data.Value, send func(page) error) error {
	var next page
	for row, err := range rows {
		if err != nil {
			return cmp.Or(send(next), err)
		}
		next.values = append(next.values, row...)
		next.width = len(row)
		next.bytes += data.TextBytes(row)
		if len(next.values) < pageValues && next.bytes < pageBytes {
			continue
		}
		if err := send(next); err != nil {
			return err
		}
		select {
		case values := <-spare:
			next = page{values: values}
		default:
			next = page{values: make([]data.Value, 0, pageValues+len(row))}
		}
	}
	return send(next)
}
