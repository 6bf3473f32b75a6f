package bus

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"io"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/transform"
)

// asUTF8 undoes gzip and UTF-16, which it tells by the first bytes.
func asUTF8(r io.Reader) io.Reader {
	in := bufio.NewReader(r)
	switch start, _ := in.Peek(4); {
	case bytes.HasPrefix(start, []byte{0x1f, 0x8b}):
		unzipped, err := gzip.NewReader(in)
		if err != nil {
			return damaged{err: err}
		}
		return decodeUTF16(bufio.NewReader(damaged{r: unzipped}))
	case bytes.Equal(start, []byte("SQLi")), bytes.HasPrefix(start, []byte("PK\x03")):
		return damaged{err: invalid("", "this is a database or a zip archive; give JSON Lines, as export writes them")}
	}
	return decodeUTF16(in)
}

// damaged reads r, and keeps an end in mid-stream from passing for the end of the file.
type damaged struct {
	r   io.Reader
	err error
}

func (d damaged) Read(p []byte) (n int, err error) {
	if err = d.err; err == nil {
		n, err = d.r.Read(p)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, gzip.ErrChecksum) || errors.Is(err, gzip.ErrHeader) {
		err = invalid("", "the gzip data is cut short or damaged (%v); copy the file again", err)
	}
	return n, err
}

func decodeUTF16(in *bufio.Reader) io.Reader {
	switch start, err := in.Peek(2); {
	case len(start) < 2:
		return io.MultiReader(bytes.NewReader(bytes.Clone(start)), damaged{err: err})
	case start[0] == 0xff && start[1] == 0xfe, start[0] != 0 && start[1] == 0:
		return transform.NewReader(in, strictUTF16{order: binary.LittleEndian})
	case start[0] == 0xfe && start[1] == 0xff, start[0] == 0 && start[1] != 0:
		return transform.NewReader(in, strictUTF16{order: binary.BigEndian})
	}
	return in
}

// strictUTF16 refuses what x/text's decoder would silently replace.
type strictUTF16 struct {
	transform.NopResetter
	order binary.ByteOrder
}

var errUTF16 = invalid("", "the file's UTF-16 is cut short or damaged; save it again, as UTF-8")

func (u strictUTF16) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	for read < len(src) {
		rest := src[read:]
		switch {
		case len(rest) < 4 && !atEOF:
			return written, read, transform.ErrShortSrc
		case len(rest) < 2:
			return written, read, errUTF16
		case len(dst)-written < utf8.UTFMax:
			return written, read, transform.ErrShortDst
		}
		r, size := rune(u.order.Uint16(rest)), 2
		if utf16.IsSurrogate(r) {
			if len(rest) < 4 {
				return written, read, errUTF16
			}
			if r, size = utf16.DecodeRune(r, rune(u.order.Uint16(rest[2:]))), 4; r == utf8.RuneError {
				return written, read, errUTF16
			}
		}
		written, read = written+utf8.EncodeRune(dst[written:], r), read+size
	}
	return written, read, nil
}
