package bus

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"

	"golang.org/x/text/encoding/unicode"
)

// asUTF8 undoes gzip and UTF-16.
func asUTF8(r io.Reader) (io.Reader, error) {
	r, start, err := peekTwo(r)
	if err == nil && start == [2]byte{0x1f, 0x8b} {
		r, err = gzip.NewReader(r)
		if err == nil {
			r, start, err = peekTwo(gzipErrors{r})
		}
		err = explainGzip(err)
	}
	if err != nil {
		return nil, err
	}
	// JSON starts with an ASCII character, so UTF-16 shows even with no byte-order mark.
	switch {
	case start == [2]byte{0xff, 0xfe}, start[0] != 0 && start[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder().Reader(r), nil
	case start == [2]byte{0xfe, 0xff}, start[0] == 0 && start[1] != 0:
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewDecoder().Reader(r), nil
	}
	return r, nil
}

// peekTwo returns a reader of all of r, and its first two bytes, or zeros if it is shorter.
func peekTwo(r io.Reader) (io.Reader, [2]byte, error) {
	buffered := bufio.NewReader(r)
	start, err := buffered.Peek(2)
	if errors.Is(err, io.EOF) {
		return bytes.NewReader(start), [2]byte{}, nil
	}
	if err != nil {
		return nil, [2]byte{}, err
	}
	return buffered, [2]byte(start), nil
}

// gzipErrors keeps gzip data that ends in mid-stream from passing for the end of the file.
type gzipErrors struct{ unzipped io.Reader }

func (g gzipErrors) Read(p []byte) (int, error) {
	n, err := g.unzipped.Read(p)
	return n, explainGzip(err)
}

func explainGzip(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, gzip.ErrChecksum) || errors.Is(err, gzip.ErrHeader) {
		return invalid("", "the gzip data is cut short or damaged (%v); copy the file again", err)
	}
	return err
}
