package history

import (
	"errors"
	"fmt"
	"slices"

	"github.com/refold/refold/internal/data"
)

// Upcaster turns each record of an old kind into one of another kind, as it is read.
type Upcaster struct {
	From, To *Kind
	// Version and Code say which code this is, for the stamps of its readers.
	Version int
	Code    string
	Convert func(Record) ([]Part, error)
}

// AddUpcasters has every read of the history apply some upcasters. It is called once, before any read.
func (l *Layout) AddUpcasters(upcasters []*Upcaster) error {
	for _, u := range upcasters {
		if u == nil {
			return errors.New("an upcaster is nil")
		}
		for _, kind := range []*Kind{u.From, u.To} {
			if !slices.Contains(l.Kinds, kind) {
				return fmt.Errorf("an upcaster names kind %s, which Schema.Kinds does not list; an old kind stays listed", kind.Name)
			}
		}
		from := l.kinds[u.From.Name]
		if from.upcaster != nil {
			return fmt.Errorf("kind %s has two upcasters", u.From.Name)
		}
		if l.Latest(u.To) == u.From {
			return fmt.Errorf("the upcasters of kind %s lead back to it", u.From.Name)
		}
		from.upcaster = u
	}
	return nil
}

// Latest returns the kind that a kind's records are read as.
func (l *Layout) Latest(kind *Kind) *Kind {
	for l.kinds[kind.Name].upcaster != nil {
		kind = l.kinds[kind.Name].upcaster.To
	}
	return kind
}

// UpcastersTo returns every upcaster whose records end up as a kind.
func (l *Layout) UpcastersTo(kind *Kind) []*Upcaster {
	var found []*Upcaster
	for _, old := range l.Kinds {
		if u := l.kinds[old.Name].upcaster; u != nil && l.Latest(old) == kind {
			found = append(found, u)
		}
	}
	return found
}

// withOldKinds widens a span to the records that are upcast to its kinds, with all that they carry.
func (l *Layout) withOldKinds(span Span) Span {
	span.Kinds, span.Capabilities = slices.Clone(span.Kinds), slices.Clone(span.Capabilities)
	for i, kind := range l.Kinds {
		old := l.kinds[kind.Name]
		if old.upcaster == nil || span.Kinds != nil && !span.Kinds[i] && !span.Kinds[l.kinds[l.Latest(kind).Name].index] {
			continue
		}
		if span.Kinds != nil {
			span.Kinds[i] = true
		}
		for _, slot := range old.slots {
			if span.Capabilities != nil {
				span.Capabilities[slot] = true
			}
		}
	}
	return span
}

// upcast brings the record in flight, which is whole, up to its latest kind.
func (l *Layout) upcast(current *Current, kind *placedKind) error {
	if kind.upcaster == nil {
		return nil
	}
	stored := current.Header
	for kind.upcaster != nil {
		to := l.kinds[kind.upcaster.To.Name]
		parts, err := kind.upcaster.run(l.copyOf(current))
		if err == nil {
			err = l.replaceParts(current, to, parts)
		}
		if err != nil {
			if misfit, ok := errors.AsType[*RecordError](err); ok {
				err = &data.ValueError{Table: misfit.Table, Column: misfit.Column, Err: misfit.Err}
			}
			blamed := Blame(stored, err)
			blamed.Err = fmt.Errorf("upcasting it to %s: %w", to.declared.Name, blamed.Err)
			return blamed
		}
		kind = to
	}
	return nil
}

func (u *Upcaster) run(old Record) (parts []Part, err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("the upcaster panicked: %v", value)
		}
	}()
	return u.Convert(old)
}

// copyOf returns the record in flight in memory of its own.
func (l *Layout) copyOf(current *Current) Record {
	record := Record{Header: current.Header}
	for slot, c := range l.Capabilities {
		if current.Present[slot] {
			part := Part{Capability: c, Slot: c.NewSlot()}
			_ = c.Table.Codec.Decode(part.Slot.Whole, 1, current.Values[slot]) // These values have just been decoded.
			record.Parts = append(record.Parts, part)
		}
	}
	return record
}

// replaceParts makes the record in flight one of another kind, checked and normalised as an
// appended one is.
func (l *Layout) replaceParts(current *Current, kind *placedKind, parts []Part) error {
	current.Header.Kind = kind.declared.Name
	current.Kind = kind.index
	return l.setParts(current, kind, parts, func(part Part, slot int) error {
		packed, _, err := part.Capability.Table.Codec.Pack(nil, part.Slot.Whole)
		if err != nil {
			return err
		}
		current.Values[slot] = nil // They may be part of a cursor's row.
		return current.unpack(part.Capability, slot, packed)
	})
}
