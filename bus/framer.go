package bus

import (
	"bufio"
	"errors"
	"io"
	"unicode"
)

// framer cuts a stream into its JSON objects, and knows the line of each. They may
// stand one after another, or in an array.
type framer struct {
	in          *bufio.Reader
	line, start int
	afterCR     bool
	object      []byte
	inArray     bool
	last        rune // the last of [ ] , and } outside an object
}

// next returns the next object, which is valid until the next call, or io.EOF.
func (f *framer) next() ([]byte, error) {
	for {
		r, _, err := f.in.ReadRune()
		f.start = f.line
		switch {
		case errors.Is(err, io.EOF) && f.inArray:
			return nil, invalid("", "the array has no closing ]; the file may be cut short")
		case err != nil:
			return nil, err
		case r < 0x80 && f.newline(byte(r)), unicode.IsSpace(r), r == '\ufeff', r == 0x1e, r == 0x1a:
			continue // 1e separates the records of RFC 7464, and 1a ends a DOS file
		case r == '{':
			f.last = '}'
			return f.readObject()
		case r == '[' && !f.inArray, r == ']' && f.inArray:
			f.inArray = !f.inArray
		case r != ',' || f.last != '}':
			return nil, invalid("", "found %q where a record should start; each record is a JSON object", r)
		}
		f.last = r
	}
}

// newline counts lines that end in LF, CRLF or CR.
func (f *framer) newline(c byte) bool {
	if c == '\r' || c == '\n' && !f.afterCR {
		f.line++
	}
	f.afterCR = c == '\r'
	return c == '\r' || c == '\n'
}

// plain is the bytes that mean nothing inside a string.
var plain = func() (table [256]bool) {
	for c := range table {
		table[c] = c >= ' ' && c != '"' && c != '\\'
	}
	return table
}()

// readObject reads to the brace that closes the one just read. Where the object is
// plainly broken it stops early, and leaves the decoder to say how.
func (f *framer) readObject() ([]byte, error) {
	f.object = append(f.object[:0], '{')
	depth, inString, escaped := 1, false, false
	for depth == 1 {
		if _, err := f.in.Peek(1); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		chunk, _ := f.in.Peek(f.in.Buffered())
		n := 0
		for ; n < len(chunk) && depth == 1; n++ {
			for inString && !escaped && n < len(chunk)-1 && plain[chunk[n]] {
				n++
			}
			switch c := chunk[n]; {
			case escaped:
				escaped = false
			case inString && c > '"':
				escaped = c == '\\'
			case c == '"':
				inString, f.afterCR = !inString, false
			case inString && c >= ' ':
			case f.newline(c) && inString, c == '{':
				depth++ // No record holds an object, or a string that spans lines.
			case c == '}':
				depth--
			}
		}
		if len(f.object)+n > maxRecord {
			return nil, invalid("", "the record is over the limit of 128 MiB for one imported record")
		}
		f.object = append(f.object, chunk[:n]...)
		_, _ = f.in.Discard(n)
	}
	return f.object, nil
}
