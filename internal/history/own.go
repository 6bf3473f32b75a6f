package history

import (
	"errors"
	"fmt"
	"time"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// Own is a history that refold creates and appends to. Nothing in it ever changes.
type Own struct {
	layout     *Layout
	selectHead string
	// Tables is the header, and then a table for each of the layout's capabilities.
	Tables []*data.Shape
}

// NewOwn checks that kinds make one history, whose tables start with its name.
func NewOwn(name string, kinds []*Kind) (*Own, error) {
	header := HeaderTable{Name: name + "_row", Position: "seq", Kind: "kind", Time: "at", TimeFormat: UnixMicros}
	layout, err := newLayout(header, kinds, func(l *Layout, c *Capability) (location, error) {
		if c.Source != OwnTable {
			const advice = "set Schema.Log, or declare the capability with New"
			return location{}, errors.New("capability.Side, Columns and Payload read an adopted log; " + advice)
		}
		table := name + "_" + c.Name
		if l.Sources[table] != "" {
			return location{}, fmt.Errorf("table %s is declared twice; rename capability %s", table, c.Name)
		}
		return location{table: table, position: "seq", columns: c.Table.Shape.Columns[1:]}, nil
	})
	if err != nil {
		return nil, err
	}
	own := &Own{layout: layout, selectHead: layout.renderSelectHead(), Tables: []*data.Shape{headerShape(header.Name)}}
	for _, c := range layout.Capabilities {
		own.Tables = append(own.Tables, c.Table.Shape.Named(layout.TableOf(c)))
	}
	for _, table := range own.Tables {
		if err := data.CheckTableName(table.Name); err != nil {
			return nil, err
		}
	}
	return own, nil
}

func headerShape(name string) *data.Shape {
	return &data.Shape{
		Name:    name,
		Columns: []data.Column{{Name: "seq", Type: data.TypeInt}, {Name: "kind", Type: data.TypeText}, {Name: "at", Type: data.TypeTime}},
		Keys:    1,
		Indexes: [][]string{{"kind"}},
	}
}

// Layout returns the declared form of the history.
func (h *Own) Layout() *Layout { return h.layout }

// IsOwn is true.
func (h *Own) IsOwn() bool { return true }

// HasExpressions is false, since refold made the tables.
func (h *Own) HasExpressions() bool { return false }

// CanCopy is true, since the catalog has the shape of each table.
func (h *Own) CanCopy(*Stored) bool { return true }

// LacksIndex is false, since the seq is each table's key.
func (h *Own) LacksIndex(backend.Tx) (bool, error) { return false, nil }

// FenceWarning is "", since records commit in order under the write lock.
func (h *Own) FenceWarning(backend.Tx) (string, error) { return "", nil }

func (h *Own) seqParameter(seq int64, args *backend.Args) string { return args.Add(data.Int(seq)) }

// WriterPause is short, because refold's writers poll often.
func (h *Own) WriterPause() time.Duration { return 3 * time.Millisecond }

// fingerprint is empty, because no other record can take a seq that has been used.
func (h *Own) fingerprint(Reader, []*Capability, int64) (string, error) { return "", nil }

func (h *Own) selectColumn(_ *backend.Table, alias, name string) string {
	return alias + "." + backend.Quote(name)
}

func (h *Own) kindExpression() string { return "h.kind" }

func (h *Own) kindCondition(_, unwanted []string, args *backend.Args) (string, bool) {
	return leaveOutKinds(h, unwanted, args)
}

func (h *Own) refuseKind() error {
	return errors.New("neither the schema nor the database's catalog lists this kind")
}

// copyTo copies every catalogued table, so that other programs' kinds come too.
func (h *Own) copyTo(r Reader, to backend.Tx, through int64) error {
	for _, shape := range r.Stored.Catalogued {
		if err := to.Create(shape); err != nil {
			return err
		}
		if err := r.copyRows(to, r.Stored.Tables[shape.Name], shape, "seq", through); err != nil {
			return err
		}
		if err := to.Seal(shape); err != nil {
			return err
		}
	}
	return nil
}
