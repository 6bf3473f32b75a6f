package history

import (
	"errors"
	"fmt"
	"slices"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// maxJoined is SQLite's limit on the tables of one SELECT. It holds everywhere,
// so that any history can be copied to SQLite.
const maxJoined = 64

// Layout is the declared form of a history: which tables and columns hold what.
type Layout struct {
	Header       HeaderTable
	Kinds        []*Kind
	Capabilities []*Capability
	// Sources names every table that is read, with its position column.
	Sources map[string]string
	// Columns is how many columns are selected when every capability is read.
	Columns int
	// Signature is what else decides how records are read, for stamps.
	Signature string

	kinds     map[string]*placedKind
	catchAll  *placedKind // or nil
	locations []location  // one for each capability
}

// HeaderTable names the table that has a row for each record, and its columns.
type HeaderTable struct {
	Name, Position, Kind string
	Time                 string // empty if records have no times
	TimeFormat           TimeFormat
	// query is what stands for the table in SQL, if the log is described by expressions.
	query string
}

// from renders one of history's tables, for a FROM clause.
func (l *Layout) from(table string) string {
	if table == l.Header.Name && l.Header.query != "" {
		return l.Header.query
	}
	return backend.Quote(table)
}

// placedKind is a kind within a layout.
type placedKind struct {
	declared *Kind
	index    uint16
	slots    []int     // for each of its uses, that capability's place in the layout
	upcaster *Upcaster // or nil
}

// location is where a capability's columns are.
type location struct {
	table    string
	position string // empty if they are in the header table
	columns  []data.Column
}

// locator says where a history keeps a capability, or refuses one that it cannot have.
type locator func(*Layout, *Capability) (location, error)

func newLayout(header HeaderTable, kinds []*Kind, locate locator) (*Layout, error) {
	l := &Layout{
		Header:  header,
		Sources: map[string]string{header.Name: header.Position},
		Columns: headerColumns,
		kinds:   map[string]*placedKind{},
	}
	for _, kind := range kinds {
		if err := l.addKind(kind, locate); err != nil {
			return nil, err
		}
	}
	if n := len(l.Sources); n > maxJoined {
		return nil, fmt.Errorf("history has %d tables, and one SELECT can join %d; merge capabilities that always go together", n, maxJoined)
	}
	return l, nil
}

func (l *Layout) addKind(kind *Kind, locate locator) error {
	if kind == nil {
		return errors.New("a kind is nil")
	}
	if l.Declares(kind.Name) {
		return fmt.Errorf("two kinds are named %s", kind.Name)
	}
	placed := &placedKind{declared: kind, index: uint16(len(l.Kinds))}
	for _, use := range kind.Uses {
		if l.Slot(use.Capability) < 0 {
			at, err := locate(l, use.Capability)
			if err != nil {
				return fmt.Errorf("kind %s: %w", kind.Name, err)
			}
			l.addCapability(use.Capability, at)
		}
		placed.slots = append(placed.slots, l.Slot(use.Capability))
	}
	if kind.CatchAll {
		l.catchAll = placed
	}
	l.kinds[kind.Name] = placed
	l.Kinds = append(l.Kinds, kind)
	return nil
}

func (l *Layout) addCapability(c *Capability, at location) {
	l.Capabilities = append(l.Capabilities, c)
	l.locations = append(l.locations, at)
	if at.position != "" {
		l.Sources[at.table] = at.position
		l.Columns++
	}
	if c.Source != Payload {
		l.Columns += len(at.columns)
	}
}

// Declares reports whether the history has a kind of this name.
func (l *Layout) Declares(kind string) bool {
	_, found := l.kinds[kind]
	return found
}

// Slot returns a capability's place among the Capabilities, or -1.
func (l *Layout) Slot(c *Capability) int { return slices.Index(l.Capabilities, c) }

// TableOf returns the name of the table that holds a capability.
func (l *Layout) TableOf(c *Capability) string { return l.locations[l.Slot(c)].table }

// NewCurrent makes room for a record in flight.
func (l *Layout) NewCurrent() *Current {
	n := len(l.Capabilities)
	current := &Current{Slots: make([]Slot, n), Values: make([][]data.Value, n), Present: make([]bool, n)}
	current.Means = make([][]data.Type, n)
	current.Decoded = make([]int64, n)
	for i, c := range l.Capabilities {
		current.Slots[i] = c.NewSlot()
	}
	return current
}

// blameHeader reports a fault in a record's header.
func (l *Layout) blameHeader(record Header, column string, err error) error {
	return &RecordError{Seq: record.Seq, Kind: record.Kind, Table: l.Header.Name, Column: column, Err: err}
}

// blameCapability reports a fault in the capability at a slot.
func (l *Layout) blameCapability(record Header, slot int, err error) error {
	e := Blame(record, err)
	e.Table = l.locations[slot].table
	if c := l.Capabilities[slot]; c.Source == Payload {
		e.Column = c.Name
	}
	return e
}
