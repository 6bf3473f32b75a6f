package bus

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strconv"
	"time"
	"unicode"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/replay"
)

// Exported describes an export.
type Exported struct {
	Records int64
	// Skipped is the records that an operator has set aside, which it passed over.
	Skipped []int64
}

// Export writes one snapshot of the history as JSON Lines, in a form that gives the
// same bytes after an import. If the bus has records of an embedder's own kinds, it
// writes nothing and refuses, rather than drop them.
func (b *Bus) Export(ctx context.Context, w io.Writer) (Exported, error) {
	var done Exported
	out := bufio.NewWriterSize(w, 256<<10)
	for r, err := range b.records(ctx, func(s *replay.Snapshot) (capability.Query, error) {
		done.Skipped = s.Skipped()
		return capability.Query{}, exportable(s)
	}) {
		if err == nil {
			_, err = out.Write(append(r.appendJSON(out.AvailableBuffer()), '\n'))
		}
		if err != nil {
			return Exported{}, err
		}
		done.Records++
	}
	return done, out.Flush()
}

func exportable(s *replay.Snapshot) error {
	present, err := s.Kinds()
	for _, name := range present {
		if kind, _ := kindNamed(name); kind == nil || kind.Name() != name {
			return invalid("kind", "the bus has records of kind %q, which an export cannot write; to copy it, call Store.Copy", name)
		}
	}
	return err
}

// MarshalJSON writes the record as a line of an export does.
func (r Record) MarshalJSON() ([]byte, error) { return r.appendJSON(nil), nil }

func (r *Record) appendJSON(b []byte) []byte {
	b = appendInt(append(b, `{"seq":`...), r.Seq)
	b = appendString(append(b, `,"kind":`...), r.Kind)
	b = appendTime(append(b, `,"ts":`...), r.At)
	b = appendString(append(b, `,"from":`...), r.From)
	switch r.Kind {
	case "message":
		b = r.appendMessage(b)
	case "join", "leave":
		b = appendString(append(b, `,"to":`...), r.To)
	case "read":
		b = appendInt(append(b, `,"through":`...), r.Through)
	case "claim":
		b = appendList(append(b, `,"resources":`...), r.Resources, appendString)
		b = appendString(append(b, `,"operation":`...), r.Operation)
		if !r.Until.IsZero() {
			b = appendTime(append(b, `,"until":`...), r.Until)
		}
		b = appendList(append(b, `,"expired":`...), r.Expired, appendString)
	case "release":
		b = appendList(append(b, `,"resources":`...), r.Resources, appendString)
		if r.Claim != 0 {
			b = appendInt(append(b, `,"claim":`...), r.Claim)
		}
	}
	if r.Force {
		b = append(b, `,"force":true`...)
	}
	return append(b, '}')
}

func (r *Record) appendMessage(b []byte) []byte {
	b = appendString(append(b, `,"to":`...), r.To)
	b = appendString(append(b, `,"id":`...), r.ID)
	b = appendString(append(b, `,"type":`...), string(r.Type))
	b = appendString(append(b, `,"text":`...), r.Text)
	b = appendList(append(b, `,"recipients":`...), r.Recipients, appendString)
	b = appendList(append(b, `,"mentions":`...), r.Mentions, appendString)
	if len(r.Answers) > 0 {
		b = appendList(append(b, `,"answers":`...), r.Answers, appendInt)
	}
	if r.Key != "" {
		b = appendString(append(b, `,"key":`...), r.Key)
	}
	return b
}

func appendInt(b []byte, n int64) []byte { return strconv.AppendInt(b, n, 10) }

func appendTime(b []byte, t time.Time) []byte {
	return append(t.UTC().AppendFormat(append(b, '"'), time.RFC3339Nano), '"')
}

func appendList[T any](b []byte, list []T, appendItem func([]byte, T) []byte) []byte {
	b = append(b, '[')
	for i, item := range list {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendItem(b, item)
	}
	return append(b, ']')
}

// appendString escapes every control character, not only those that JSON must, so
// that a record is safe on a terminal.
func appendString(b []byte, s string) []byte {
	b = append(b, '"')
	for _, r := range s {
		switch {
		case r == '"' || r == '\\':
			b = append(b, '\\', byte(r))
		case r >= ' ' && r <= '~':
			b = append(b, byte(r))
		case r == '\n':
			b = append(b, `\n`...)
		case r == '\t':
			b = append(b, `\t`...)
		case unicode.IsControl(r) || r >= 0x2028 && r <= 0x202e || r >= 0x2066 && r <= 0x2069: // separators and overrides of direction
			b = fmt.Appendf(b, `\u%04x`, r)
		default:
			b = append(b, string(r)...)
		}
	}
	return append(b, '"')
}
