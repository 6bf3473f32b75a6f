package history

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// rowID is the position of a log that names none.
const rowID = "rowid"

// Adopted is a log that another program writes. Refold never alters it, and cannot
// count on its records staying as they are.
type Adopted struct {
	layout *Layout
	log    Log
}

// NewAdopted checks that a log and its kinds make one history.
func NewAdopted(log Log, kinds []*Kind) (*Adopted, error) {
	log, err := log.checked()
	if err != nil {
		return nil, err
	}
	header := log.header()
	layout, err := newLayout(header, kinds, locateAdopted)
	if err != nil {
		return nil, err
	}
	layout.Signature = fmt.Sprintf("log %q %q %q %q %d", header.Name, header.Position, header.Kind, header.Time, header.TimeFormat)
	if header.query != "" {
		layout.Signature += " " + header.query
	}
	return &Adopted{layout: layout, log: log}, nil
}

func locateAdopted(l *Layout, c *Capability) (location, error) {
	columns := slices.Clone(c.Table.Shape.Columns[1:])
	switch c.Source {
	case OwnTable:
		return location{}, fmt.Errorf("capability %s would add a table to an adopted log; declare it with Side, Columns or Payload", c.Name)
	case SideTable:
		return location{table: c.Name, position: cmp.Or(c.Position, rowID), columns: columns}, nil
	case Payload:
		columns[0].Name = c.Name
	}
	return location{table: l.Header.Name, columns: columns}, nil
}

// Layout returns the declared form of the history.
func (h *Adopted) Layout() *Layout { return h.layout }

// IsOwn is false.
func (h *Adopted) IsOwn() bool { return false }

// WriterPause allows for a writer that waits as SQLite does, with a growing sleep.
func (h *Adopted) WriterPause() time.Duration { return 20 * time.Millisecond }

// fingerprint digests the record's header, and its columns among inputs. The log's
// owner may update any others. It is empty if there is no such record.
func (h *Adopted) fingerprint(r Reader, inputs []*Capability, seq int64) (string, error) {
	s := r.newStatement()
	for _, input := range inputs {
		s.selectCapability(h.layout.Slot(input))
	}
	s.keep(s.seq() + " = " + h.seqParameter(seq, &s.args))
	row, err := backend.First(r.DB.Query(s.sql(), s.args...))
	if row == nil {
		return "", err
	}
	return digestRow(row), nil
}

func digestRow(row []data.Value) string {
	sum := sha256.Sum256(data.PackAll(nil, row))
	return hex.EncodeToString(sum[:12])
}

func (h *Adopted) selectColumn(table *backend.Table, alias, name string) string {
	return table.Select(alias, name)
}

// seqParameter is wide, whatever type the log gives its positions.
func (h *Adopted) seqParameter(seq int64, args *backend.Args) string {
	return "CAST(" + args.Add(data.Int(seq)) + " AS bigint)"
}

func (h *Adopted) kindExpression() string {
	return "coalesce(CAST(h." + backend.Quote(h.layout.Header.Kind) + " AS TEXT), '')"
}

func (h *Adopted) kindCondition(wanted, unwanted []string, args *backend.Args) (string, bool) {
	if h.log.IgnoreUndeclared && h.layout.catchAll == nil {
		return args.In(h.kindExpression(), backend.Texts(wanted)), true
	}
	return leaveOutKinds(h, unwanted, args)
}

func (h *Adopted) refuseKind() error {
	if h.log.DeclaredAt != "" {
		return fmt.Errorf("%w; handle it, or list it in ignore at %s", backend.ErrUnhandledKind, h.log.DeclaredAt)
	}
	return errors.New("the schema does not list this kind; declare it, or set Log.IgnoreUndeclared")
}

// copyTo makes each table by its owner's definition, and copies all of its columns.
func (h *Adopted) copyTo(r Reader, to backend.Tx, through int64) error {
	for name, position := range h.layout.Sources {
		table, seq := r.Stored.Tables[name], backend.Quote(position)
		if name == h.layout.Header.Name && h.layout.Header.query != "" {
			table, seq = r.Stored.Beneath, h.log.Position
			position = table.Columns[0].Name
			if table.HasRowID {
				position = rowID
			}
		}
		shape := &data.Shape{Name: table.Name, Keys: 1, Columns: []data.Column{{Name: position}}}
		for _, c := range table.Columns {
			if !c.Generated && !strings.EqualFold(c.Name, position) {
				shape.Columns = append(shape.Columns, data.Column{Name: c.Name})
			}
		}
		if err := to.Exec(table.Definition); err != nil {
			return err
		}
		if err := r.copyRows(to, table, shape, seq, through); err != nil {
			return err
		}
	}
	return nil
}

// CanCopy reports whether the log is tables that a SQLite file could be given.
func (h *Adopted) CanCopy(stored *Stored) bool {
	for name := range h.layout.Sources {
		if table := stored.Tables[name]; table.Definition == "" && (name != h.layout.Header.Name || stored.Beneath == nil) {
			return false
		}
	}
	return true
}
