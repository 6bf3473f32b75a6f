package capability

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/typedtable"
)

type headerRow struct {
	Seq  int64     `db:"seq,key"`
	Kind string    `db:"kind,index"`
	At   time.Time `db:"at"`
}

var headerTable = link.Open(typedtable.New[int64, headerRow]("row"))

// maxJoined is SQLite's limit on the tables of one SELECT. It holds everywhere,
// so that any history can be copied to SQLite.
const maxJoined = 64

// history is a schema's kinds, compiled for reading and writing.
type history struct {
	layout  link.Layout
	log     Log // with its defaults filled in, for a history of our own too
	header  link.Table
	kinds   map[string]*kind
	sources []source // one for each of the layout's capabilities
}

type kind struct {
	*link.Kind
	index uint16
	slots []int // for each use, its capability's place in the layout
}

// source is where a capability's columns are.
type source struct {
	table    string
	position string // empty if they are in the header table
	columns  []data.Column
}

// compiler is what a Log hides for package replay.
type compiler struct{}

var _ = link.Open(Log{}.compilerBox).Compile // as package replay reaches it

// Compile checks that kinds make one history.
func (compiler) Compile(name string, log Log, kinds []*Kind) (link.History[Record, Query], error) {
	h := &history{log: log, header: headerTable, kinds: map[string]*kind{}}
	if h.layout.Adopted = log != (Log{}); h.layout.Adopted {
		if err := log.check(); err != nil {
			return nil, err
		}
		h.log.Position = cmp.Or(log.Position, "rowid")
		h.layout.Signature = fmt.Sprintf("log %q %q %q %q %d", log.Table, h.log.Position, log.Kind, log.Time, log.TimeFormat)
	} else {
		h.log = Log{Table: name + "_row", Position: "seq", Kind: "kind", Time: "at", TimeFormat: UnixMicros}
		h.layout.Tables = []*data.Shape{headerTable.Shape().Named(h.log.Table)}
	}
	h.layout.Header, h.layout.Position, h.layout.Columns = h.log.Table, h.log.Position, 3
	h.layout.Sources = map[string]string{h.log.Table: h.log.Position}
	for _, k := range kinds {
		if k == nil {
			return nil, errors.New("a kind is nil")
		}
		if err := h.addKind(name, link.Open(k)); err != nil {
			return nil, err
		}
	}
	for _, table := range h.layout.Tables {
		if err := data.CheckTableName(table.Name); err != nil {
			return nil, err
		}
	}
	if n := len(h.layout.Sources); n > maxJoined {
		return nil, fmt.Errorf("history has %d tables, and one SELECT can join %d; merge capabilities that always go together", n, maxJoined)
	}
	return h, nil
}

func (h *history) addKind(schema string, declared *link.Kind) error {
	if h.kinds[declared.Name] != nil {
		return fmt.Errorf("two kinds are named %s", declared.Name)
	}
	k := &kind{Kind: declared, index: uint16(len(h.layout.Kinds))}
	h.kinds[k.Name], h.layout.Kinds = k, append(h.layout.Kinds, declared)
	for _, use := range declared.Uses {
		if !slices.Contains(h.layout.Capabilities, use.Capability) {
			if err := h.addCapability(schema, use.Capability); err != nil {
				return fmt.Errorf("kind %s: %w", k.Name, err)
			}
		}
		k.slots = append(k.slots, slices.Index(h.layout.Capabilities, use.Capability))
	}
	return nil
}

func (h *history) addCapability(schema string, c *link.Capability) error {
	switch own := c.Source == link.OwnTable; {
	case own && h.layout.Adopted:
		return fmt.Errorf("capability %s would add a table to an adopted log; declare it with Side, Columns or Payload", c.Name)
	case !own && !h.layout.Adopted:
		return errors.New("Side, Columns and Payload read an adopted log; set Schema.Log, or declare the capability with New")
	}
	s := source{table: h.log.Table, columns: slices.Clone(c.Table.Shape().Columns[1:])}
	switch c.Source {
	case link.OwnTable:
		s.table, s.position = schema+"_"+c.Name, "seq"
		if h.layout.Sources[s.table] != "" {
			return fmt.Errorf("table %s is declared twice; rename capability %s", s.table, c.Name)
		}
		h.layout.Tables = append(h.layout.Tables, c.Table.Shape().Named(s.table))
	case link.SideTable:
		s.table, s.position = c.Name, cmp.Or(c.Position, "rowid")
	case link.Payload:
		s.columns[0].Name = c.Name
	}
	if s.position != "" {
		h.layout.Sources[s.table] = s.position
		h.layout.Columns++
	}
	if c.Source != link.Payload {
		h.layout.Columns += len(s.columns)
	}
	h.layout.Capabilities, h.sources = append(h.layout.Capabilities, c), append(h.sources, s)
	return nil
}

// Layout returns the declared form of the history.
func (h *history) Layout() *link.Layout { return &h.layout }

// seq and kind are the header's columns, under the alias h.
func (h *history) seq() string { return "h." + backend.Quote(h.log.Position) }

func (h *history) kind() string {
	if h.layout.Adopted {
		return "coalesce(CAST(h." + backend.Quote(h.log.Kind) + " AS TEXT), '')"
	}
	return "h.kind"
}

// column selects a column. In an adopted log the plus keeps the driver from
// converting a column by its declared type, which turns junk into zero.
func (h *history) column(alias, name string) string {
	if h.layout.Adopted {
		alias = "+" + alias
	}
	return alias + "." + backend.Quote(name)
}
