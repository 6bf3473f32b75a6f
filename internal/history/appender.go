package history

import (
	"errors"
	"fmt"
	"time"

	"github.com/refold/refold/internal/data"
)

// History's rows arrive in key order, so they gain nothing by waiting long.
const (
	maxBufferedRows  = 4096
	maxBufferedBytes = 1 << 20
)

// Appender turns records into the rows of an own history, and buffers them.
type Appender struct {
	history *Own
	maxRows int
	rows    []data.Batch // for each of history's tables

	// These hold the record being added, so that a refused one leaves no row behind.
	packed  []byte
	pending []pendingRow
}

// pendingRow is where a row is in an Appender's packed bytes.
type pendingRow struct{ table, start, end int }

// seqBytes is the length of a packed seq, which is the key of every row of history.
var seqBytes = len(data.Pack(nil, data.Int(0)))

// NewAppender returns an Appender that buffers at most bufferRows rows of a table.
func (h *Own) NewAppender(bufferRows int) *Appender {
	return &Appender{history: h, maxRows: min(bufferRows, maxBufferedRows), rows: make([]data.Batch, len(h.Tables))}
}

// Add checks a record and buffers its rows. It sets current to the record as a replay
// would read it, as far as the wanted capabilities go. On an error it adds nothing.
func (a *Appender) Add(record Record, wanted []bool, current *Current) error {
	layout := a.history.layout
	header := record.Header
	kind := layout.kinds[header.Kind]
	if kind == nil {
		return layout.blameHeader(header, "", errors.New("the schema does not list this kind"))
	}
	at, err := data.Time(header.At)
	if err != nil {
		return layout.blameHeader(header, layout.Header.Time, err)
	}
	a.packed = data.PackAll(a.packed[:0], []data.Value{data.Int(header.Seq), data.Text(header.Kind), at})
	a.pending = append(a.pending[:0], pendingRow{table: 0, start: 0, end: len(a.packed)})

	header.At = time.UnixMicro(at.Int).UTC()
	current.Header = header
	current.Kind = kind.index
	origin := current.Origin()
	err = layout.setParts(current, kind, record.Parts, func(part Part, slot int) error {
		return a.packPart(header.Seq, part, slot, wanted[slot] || kind.upcaster != nil, current)
	})
	if err != nil {
		return err
	}
	if err := layout.upcast(current, kind); err != nil {
		return err
	}
	for _, row := range a.pending {
		a.rows[row.table].Add(a.packed[row.start:row.end], seqBytes, origin)
	}
	return nil
}

// setParts checks that some parts fit a kind, and has set put each in the record in flight.
func (l *Layout) setParts(current *Current, kind *placedKind, parts []Part, set func(part Part, slot int) error) error {
	clear(current.Present)
	for _, part := range parts {
		if part.Capability == nil {
			continue
		}
		use := kind.declared.indexOf(part.Capability)
		if use < 0 {
			return l.blameHeader(current.Header, "", fmt.Errorf("its kind does not carry capability %s", part.Capability.Name))
		}
		slot := kind.slots[use]
		if current.Present[slot] {
			return l.blameCapability(current.Header, slot, errors.New("the capability is given twice"))
		}
		if err := set(part, slot); err != nil {
			return l.blameCapability(current.Header, slot, err)
		}
		current.Present[slot] = true
	}
	for i, use := range kind.declared.Uses {
		if slot := kind.slots[i]; !use.Optional && !current.Present[slot] {
			missing := fmt.Errorf("its kind requires a row of capability %s; pass one to New, made by With", use.Capability.Name)
			return l.blameCapability(current.Header, slot, missing)
		}
	}
	return nil
}

// packPart packs one capability's row. If it is wanted it is also unpacked into current,
// so that handlers see the normalised row and not the caller's.
func (a *Appender) packPart(seq int64, part Part, slot int, wanted bool, current *Current) error {
	start := len(a.packed)
	packed, _, err := part.Capability.Table.Codec.Pack(a.packed, part.Slot.Whole)
	if err != nil {
		return err
	}
	// Callers may share a part between records, so the seq is set only in the packed copy.
	data.Pack(packed[:start], data.Int(seq))
	a.packed = packed
	a.pending = append(a.pending, pendingRow{table: slot + 1, start: start, end: len(packed)})
	if !wanted {
		return nil
	}
	return current.unpack(part.Capability, slot, packed[start:])
}

// Discard forgets every buffered row.
func (a *Appender) Discard() {
	for i := range a.rows {
		a.rows[i].Reset()
	}
}

// DrainFull sends the rows of each table whose buffer is full.
func (a *Appender) DrainFull(sink data.Sink) error {
	for i := range a.rows {
		rows := &a.rows[i]
		if rows.Len() < a.maxRows && rows.Size() < maxBufferedBytes {
			continue
		}
		if err := sink(data.Change{Table: a.history.Tables[i], Rows: rows.TakeAndRefill(), Fresh: true}); err != nil {
			return err
		}
	}
	return nil
}

// Drain sends every buffered row.
func (a *Appender) Drain(sink data.Sink) error {
	for i := range a.rows {
		if a.rows[i].Len() == 0 {
			continue
		}
		if err := sink(data.Change{Table: a.history.Tables[i], Rows: a.rows[i].Take(), Fresh: true}); err != nil {
			return err
		}
	}
	return nil
}
