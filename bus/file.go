package bus

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"unicode"
	"unicode/utf8"
)

// fileReader reads the records of a file, and knows the line of each. The JSON library
// parses each record. This only steps over what stands between them, which a JSON
// parser would refuse: the commas and brackets of a list, whole or not, and the marks
// that editors and other tools leave.
type fileReader struct {
	in      io.Reader
	unread  []byte // read from in, and not yet used
	readErr error  // what ended in, which is io.EOF if nothing went wrong
	decoder decoder

	line    int // of the first unread byte
	afterCR bool
	inArray bool
	last    rune // the last of [ ] , and } between records
}

func newFileReader(r io.Reader) *fileReader {
	in, err := asUTF8(r)
	return &fileReader{in: in, readErr: err, line: 1}
}

// skipToRecord moves to the start of the next record, or returns io.EOF.
func (f *fileReader) skipToRecord() error {
	for {
		if !utf8.FullRune(f.unread) && f.readErr == nil {
			f.readMore()
			continue
		}
		if len(f.unread) == 0 && f.inArray && errors.Is(f.readErr, io.EOF) {
			return invalid("", "the array has no closing ]; the file may be cut short")
		}
		if len(f.unread) == 0 {
			return f.readErr
		}
		r, size := utf8.DecodeRune(f.unread)
		switch {
		case r == '{':
			return nil
		case isFiller(r):
		case r == '[' && !f.inArray, r == ']' && f.inArray:
			f.inArray = !f.inArray
			f.last = r
		case r == ',' && f.last == '}':
			f.last = r
		default:
			return invalid("", "found %q where a record should start; each record is a JSON object", r)
		}
		f.advance(size)
	}
}

func isFiller(r rune) bool {
	const byteOrderMark, recordSeparator, endOfDOSFile = '\ufeff', 0x1e, 0x1a
	return unicode.IsSpace(r) || r == byteOrderMark || r == recordSeparator || r == endOfDOSFile
}

// readRecord reads the record that starts here, and returns its size in bytes.
func (f *fileReader) readRecord(into *Record) (int, error) {
	for {
		size, err := f.decoder.decode(f.unread[:min(len(f.unread), maxRecord)], into)
		switch {
		case err == nil:
			f.advance(size)
			f.last = '}'
			return size, nil
		case !errors.Is(err, io.ErrUnexpectedEOF) && !f.stoppedAtEnd():
			return 0, f.decoder.explain(err)
		case len(f.unread) > maxRecord:
			return 0, invalid("", "the record is over the limit of 128 MiB for one imported record")
		case errors.Is(f.readErr, io.EOF):
			return 0, f.decoder.explain(err)
		case f.readErr != nil:
			return 0, f.readErr
		}
		f.readMore()
	}
}

// stoppedAtEnd reports whether the decoder used all of its input. A number that the end
// cut in two is well formed, but may be refused for its value.
func (f *fileReader) stoppedAtEnd() bool {
	return f.readErr == nil && int(f.decoder.json.InputOffset()) == len(f.unread)
}

// readMore at least doubles what is unread, so that a long record is parsed only a few
// times before it is whole.
func (f *fileReader) readMore() {
	const chunk = 256 << 10
	wanted := min(2*len(f.unread), maxRecord) + 1
	if cap(f.unread) < wanted {
		f.unread = slices.Grow(f.unread, max(wanted-len(f.unread), chunk))
	}
	for len(f.unread) < wanted && f.readErr == nil {
		n, err := f.in.Read(f.unread[len(f.unread):cap(f.unread)])
		f.unread = f.unread[:len(f.unread)+n]
		f.readErr = err
	}
}

// advance uses up n bytes, and counts their lines, which may end in LF, CRLF or CR.
func (f *fileReader) advance(n int) {
	used := f.unread[:n]
	f.unread = f.unread[n:]
	f.line += bytes.Count(used, []byte("\n")) + bytes.Count(used, []byte("\r")) - bytes.Count(used, []byte("\r\n"))
	if f.afterCR && used[0] == '\n' {
		f.line--
	}
	f.afterCR = used[n-1] == '\r'
}
