package history

import (
	"cmp"
	"errors"
	"strings"

	"github.com/refold/refold/internal/data"
)

var (
	errMissingRow       = errors.New("its kind requires a row here, and there is none")
	errNoPayload        = errors.New("it is NULL, and its kind requires a payload; if records may lack one, list it in the kind as Optional")
	errRepeatedPosition = errors.New("the log, or one of its side tables, has two rows at this position")
)

// decodeAll decodes each row of the statement's result into one record, and calls
// visit after each. Every read of history goes through it.
func (s *statement) decodeAll(rows data.Rows, into *Current, visit func(row []data.Value) error) error {
	into.Header.Seq = Start
	for slot, selected := range s.selections {
		into.Means[slot] = selected.means
	}
	for row, err := range rows {
		if err != nil {
			return err
		}
		kind, err := s.decodeHeader(row, into)
		if err != nil {
			return err
		}
		if err := s.decodeCapabilities(row, kind, into); err != nil {
			return err
		}
		if err := s.layout.upcast(into, kind); err != nil {
			return err
		}
		if err := visit(row); err != nil {
			return err
		}
	}
	return nil
}

func (s *statement) decodeHeader(row []data.Value, into *Current) (*placedKind, error) {
	columns := &s.layout.Header
	header := Header{Seq: row[seqColumn].Int, Kind: row[kindColumn].Text}
	kind := cmp.Or(s.layout.kinds[header.Kind], s.layout.catchAll)
	switch {
	case row[seqColumn].Class != data.ClassInt:
		return nil, s.layout.refusePosition(row[seqColumn])
	case header.Seq == into.Header.Seq:
		return nil, s.layout.blameHeader(header, columns.Position, errRepeatedPosition)
	case kind == nil:
		return nil, s.layout.blameHeader(header, columns.Kind, s.history.refuseKind())
	}
	if columns.Time != "" {
		at, err := s.timeFormat.parse(row[timeColumn])
		if err != nil {
			return nil, s.layout.blameHeader(header, columns.Time, err)
		}
		header.At = at
	}
	// A header may be kept, and the row's own text would keep a whole page of rows alive with it.
	if kind == s.layout.catchAll {
		header.Kind = strings.Clone(header.Kind)
	} else {
		header.Kind = kind.declared.Name
	}
	into.Header = header
	into.Kind = kind.index
	return kind, nil
}

func (s *statement) decodeCapabilities(row []data.Value, kind *placedKind, into *Current) error {
	clear(into.Present)
	for i, slot := range kind.slots {
		selected := s.selections[slot]
		if !selected.wanted {
			continue
		}
		use := &kind.declared.Uses[i]
		if !selected.presentIn(row) {
			if use.Optional {
				continue
			}
			if use.Capability.Source == Payload {
				return s.layout.blameCapability(into.Header, slot, errNoPayload)
			}
			return s.layout.blameCapability(into.Header, slot, errMissingRow)
		}
		into.Values[slot] = row[selected.first:selected.end]
		if err := use.Capability.Table.Codec.Decode(into.Slots[slot].Whole, 1, into.Values[slot]); err != nil {
			return s.layout.blameCapability(into.Header, slot, err)
		}
		into.Present[slot] = true
		into.Decoded[slot]++
	}
	return nil
}
