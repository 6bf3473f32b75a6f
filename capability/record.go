package capability

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/link"
)

// Header is what every record has.
type Header struct {
	// Seq is the record's place in history. It rises, and may have gaps. Leave it
	// zero in a new record to take the next.
	Seq int64
	// Kind is the name of its kind.
	Kind string
	// At is its time, in UTC and to the microsecond. Leave it zero in a new record
	// for the time of the append. It is zero in an adopted log with no times.
	At time.Time
}

// Record is one entry of a history. [Capability.Of] reads its parts.
type Record struct {
	Header
	parts []Part
}

// Part is one capability's share of a record. The zero Part is nothing, for an
// optional capability that a record lacks.
type Part struct {
	capability *link.Capability
	slot       link.Slot
}

// RecordError reports a record that could not be read, stored or folded. Fields
// that do not apply are empty.
type RecordError struct {
	Seq        int64
	Kind       string
	Projection string
	Table      string
	Column     string
	Err        error
}

// Error names the record, the place and the cause.
func (e *RecordError) Error() string {
	var b strings.Builder
	fmt.Fprintf(&b, "record %d", e.Seq)
	if e.Kind != "" {
		fmt.Fprintf(&b, " (%s)", e.Kind)
	}
	for _, place := range [][2]string{{"projection", e.Projection}, {"table", e.Table}, {"column", e.Column}} {
		if place[1] != "" {
			b.WriteString(", " + place[0] + " " + place[1])
		}
	}
	return b.String() + ": " + e.Err.Error()
}

// Unwrap returns the cause.
func (e *RecordError) Unwrap() error { return e.Err }

// blame makes a RecordError of a failure in capability c, or in the header if c
// is negative.
func (h *history) blame(seq int64, kind string, c int, err error) error {
	e := &RecordError{Seq: seq, Kind: kind, Table: h.layout.Header, Err: err}
	if bad, ok := errors.AsType[*data.ValueError](err); ok {
		e.Column, e.Err = bad.Column, bad.Err
	}
	if c >= 0 {
		e.Table = h.sources[c].table
		if h.layout.Capabilities[c].Source == link.Payload {
			e.Column = h.layout.Capabilities[c].Name
		}
	}
	return e
}

// Encode checks a record and adds its rows to rows, which has a batch for each of
// the layout's tables. It sets into to the record as a replay would read it, as
// far as the wanted capabilities go. On an error it adds nothing.
func (h *history) Encode(r Record, wanted []bool, into *link.Record, rows []data.Batch, scratch *[]byte) error {
	k, known := h.kinds[r.Kind]
	if !known {
		return h.blame(r.Seq, r.Kind, -1, errors.New("the schema does not list this kind"))
	}
	type span struct{ table, start, keyLen, end int }
	header := headerRow(r.Header)
	packed, keyLen, err := h.header.Pack((*scratch)[:0], &header)
	if err != nil {
		return h.blame(r.Seq, r.Kind, -1, err)
	}
	spans := append(make([]span, 0, 16), span{0, 0, keyLen, len(packed)})
	clear(into.Present)
	for _, part := range r.parts {
		if part.capability == nil {
			continue
		}
		use := slices.IndexFunc(k.Uses, func(u link.Use) bool { return u.Capability == part.capability })
		if use < 0 {
			return h.blame(r.Seq, r.Kind, -1, fmt.Errorf("its kind does not carry capability %s", part.capability.Name))
		}
		c, start := k.slots[use], len(packed)
		if into.Present[c] {
			return h.blame(r.Seq, r.Kind, c, errors.New("the capability is given twice"))
		}
		if packed, keyLen, err = part.capability.Table.Pack(packed, part.slot.Whole); err != nil {
			return h.blame(r.Seq, r.Kind, c, err)
		}
		data.Pack(packed[:start], data.Int(r.Seq)) // over the part's own, which callers may share
		if wanted[c] {
			if err := part.capability.Table.Unpack(into.Slots[c].Whole, string(packed[start:])); err != nil {
				return h.blame(r.Seq, r.Kind, c, err)
			}
		}
		into.Present[c], spans = true, append(spans, span{c + 1, start, keyLen, len(packed)})
	}
	for i, use := range k.Uses {
		if !use.Optional && !into.Present[k.slots[i]] {
			return h.blame(r.Seq, r.Kind, k.slots[i], fmt.Errorf("its kind requires a row of capability %s; pass one to New, made by With", use.Name))
		}
	}
	into.Origin, into.KindName, into.At = data.Origin{Seq: r.Seq, Kind: k.index}, r.Kind, time.UnixMicro(r.At.UnixMicro()).UTC()
	for _, s := range spans {
		rows[s.table].Add(packed[s.start:s.end], s.keyLen, into.Origin)
	}
	*scratch = packed
	return nil
}
