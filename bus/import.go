package bus

import (
	"bufio"
	"context"
	"errors"
	"io"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/replay"
)

// Import appends a history, all or nothing, and returns how many records it had.
// What a record leaves out is filled in as a live call would, and the same rules
// apply, except that a repeated key or operation id is refused. A bad record is an
// [ImportError].
//
// It reads JSON Lines, pretty-printed objects or one array, in UTF-8 or UTF-16, and
// gzipped or not. It holds the write lock until r ends. If it fails while a Read of
// r is blocked, it returns without waiting for that.
func (b *Bus) Import(ctx context.Context, r io.Reader) (int64, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	batches := make(chan []parsed, 4)
	go parseAll(ctx, r, batches)
	var n int64
	err := b.write(ctx, func(tx *replay.Tx) error {
		for {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case batch, more := <-batches:
				for i := range batch {
					if err := batch[i].submit(tx); err != nil {
						return err
					}
				}
				if n += int64(len(batch)); !more {
					return ctx.Err()
				}
			}
		}
	})
	if err != nil {
		return 0, err
	}
	return n, nil
}

// parsed is a record of a file, or what is wrong there.
type parsed struct {
	Record
	line int
	err  error
}

// parseAll reads and normalises records, ahead of the transaction and on a core of
// its own.
func parseAll(ctx context.Context, r io.Reader, batches chan<- []parsed) {
	const batchRecords, batchBytes = 256, 1 << 20
	defer close(batches)
	var decoder decoder
	frames := framer{in: bufio.NewReaderSize(asUTF8(r), 256<<10), line: 1}
	for err := error(nil); err == nil; {
		batch := make([]parsed, 0, batchRecords)
		for size := 0; err == nil && len(batch) < batchRecords && size < batchBytes; {
			var object []byte
			if object, err = frames.next(); errors.Is(err, io.EOF) {
				break
			}
			p := parsed{line: frames.start}
			if err == nil {
				err = decoder.decode(object, &p.Record)
			}
			if err == nil {
				err = p.normalise()
			}
			p.err, size = err, size+len(object)
			batch = append(batch, p)
		}
		select {
		case batches <- batch:
		case <-ctx.Done():
			return
		}
	}
}

func (p *parsed) submit(tx *replay.Tx) error {
	err := p.err
	if err == nil {
		if err = decide(tx, &p.Record); err == nil {
			return nil
		}
	}
	failure := &ImportError{Line: p.line, Err: err}
	switch e := err.(type) { //nolint:errorlint // decide wraps none of them.
	case *InvalidError:
		failure.Field = e.Field
	case *ReuseError:
		failure.Field = e.Field
	case *ConflictError, *NotHeldError:
		failure.Field = "resources"
	case *capability.RecordError:
	default:
		if p.err == nil {
			return err // the database's, not the line's
		}
	}
	return failure
}
