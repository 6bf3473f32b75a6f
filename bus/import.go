package bus

import (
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
	err := b.write(ctx, func(tx *replay.Tx) (err error) {
		n, err = submitAll(ctx, tx, batches)
		return err
	})
	if err != nil {
		return 0, err
	}
	return n, nil
}

// submitAll appends the records of each batch, and returns how many there were.
func submitAll(ctx context.Context, tx *replay.Tx, batches <-chan []parsed) (int64, error) {
	var n int64
	var missing gaps
	for {
		select {
		case <-ctx.Done():
			return 0, ctx.Err()
		case batch, more := <-batches:
			if !more {
				return n, ctx.Err() // The parser also stops when ctx ends.
			}
			for i := range batch {
				missing = missing.before(tx.Head(), batch[i].record.Seq)
				if err := batch[i].submit(tx, missing); err != nil {
					return 0, err
				}
			}
			n += int64(len(batch))
		}
	}
}

// parsed is a record of a file, or what is wrong there.
type parsed struct {
	record Record
	line   int
	err    error
}

// parseAll reads and normalises records, ahead of the transaction and on a core of
// its own. Nothing waits for it, since it may be blocked in a Read.
func parseAll(ctx context.Context, r io.Reader, batches chan<- []parsed) {
	defer close(batches)
	file := newFileReader(r)
	for more := true; more; {
		var batch []parsed
		batch, more = parseBatch(file)
		select {
		case batches <- batch:
		case <-ctx.Done():
			return
		}
	}
}

// parseBatch also reports whether there may be more. There is none after a bad record.
func parseBatch(file *fileReader) (batch []parsed, more bool) {
	const batchRecords, batchBytes = 256, 1 << 20
	batch = make([]parsed, 0, batchRecords)
	for bytes := 0; len(batch) < batchRecords && bytes < batchBytes; {
		err := file.skipToRecord()
		if errors.Is(err, io.EOF) {
			return batch, false
		}
		p := parsed{line: file.line}
		size := 0
		if err == nil {
			size, err = file.readRecord(&p.record)
		}
		if err == nil {
			err = p.record.normalise()
		}
		p.err = err
		batch = append(batch, p)
		if err != nil {
			return batch, false
		}
		bytes += size
	}
	return batch, true
}

func (p *parsed) submit(tx *replay.Tx, missing gaps) error {
	if p.err != nil {
		field, _ := fieldAtFault(p.err)
		return &ImportError{Line: p.line, Field: field, Err: p.err}
	}
	err := decide(tx, &p.record, source{imported: true, missing: missing})
	if field, ofRecord := fieldAtFault(err); ofRecord {
		return &ImportError{Line: p.line, Field: field, Err: err}
	}
	return err
}

// fieldAtFault reports whether an error is a record's fault rather than the database's,
// and names the field if there is one.
func fieldAtFault(err error) (field string, ofRecord bool) {
	switch e := err.(type) { //nolint:errorlint // Nothing here wraps them.
	case *InvalidError:
		return e.Field, true
	case *ReuseError:
		return e.Field, true
	case *ConflictError, *NotHeldError:
		return "resources", true
	case *capability.RecordError:
		return "", true
	}
	return "", false
}
