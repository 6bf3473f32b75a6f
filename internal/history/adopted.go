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

// Log describes the header table of another program's log. capability.Log documents it.
type Log struct {
	Header           HeaderTable
	IgnoreUndeclared bool
}

// Adopted is a log that another program writes. Refold never alters it, and cannot
// count on its records staying as they are.
type Adopted struct {
	layout           *Layout
	ignoreUndeclared bool
}

// NewAdopted checks that a log and its kinds make one history.
func NewAdopted(log Log, kinds []*Kind) (*Adopted, error) {
	header := log.Header
	if header.Name == "" || header.Kind == "" {
		return nil, errors.New("an adopted Log needs its Table and its Kind column")
	}
	if header.Time != "" && !header.TimeFormat.valid() {
		return nil, fmt.Errorf("set Log.TimeFormat, to say how column %s stores times", header.Time)
	}
	header.Position = cmp.Or(header.Position, rowID)
	layout, err := newLayout(header, kinds, locateAdopted)
	if err != nil {
		return nil, err
	}
	layout.Signature = fmt.Sprintf("log %q %q %q %q %d", header.Name, header.Position, header.Kind, header.Time, header.TimeFormat)
	return &Adopted{layout: layout, ignoreUndeclared: log.IgnoreUndeclared}, nil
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

// WriterPause allows for a writer that waits as SQLite does, with a growing sleep.
func (h *Adopted) WriterPause() time.Duration { return 20 * time.Millisecond }

// Check names each way in which the real tables depart from the declaration.
func (h *Adopted) Check(tables map[string]*backend.Table) error {
	declared := h.layout.Header
	if tables[declared.Name] == nil {
		return fmt.Errorf("%w: the database has no table %s; check the path and Log.Table", backend.ErrNotFound, declared.Name)
	}
	var problems []string
	for _, at := range h.allLocations() {
		for _, problem := range at.mismatches(tables[at.table]) {
			if !slices.Contains(problems, problem) {
				problems = append(problems, problem)
			}
		}
	}
	if len(problems) > 0 {
		return backend.Incompatible("%s; correct the declaration", strings.Join(problems, "; "))
	}
	return nil
}

// allLocations lists the header's columns, and then each capability's.
func (h *Adopted) allLocations() []location {
	declared := h.layout.Header
	header := location{table: declared.Name, position: declared.Position, columns: []data.Column{{Name: declared.Kind}}}
	if declared.Time != "" {
		header.columns = append(header.columns, data.Column{Name: declared.Time})
	}
	return append([]location{header}, h.layout.locations...)
}

func (at location) mismatches(table *backend.Table) []string {
	if table != nil && table.IsView {
		return []string{at.table + " is a view, and only a table can be adopted"}
	}
	if table == nil || !table.IsTable {
		return []string{"there is no table " + at.table}
	}
	var problems []string
	columns := at.columns
	if at.position == rowID && !table.HasRowID {
		problems = append(problems, "table "+at.table+" has no rowid; name its position column")
	}
	if at.position != rowID && at.position != "" {
		columns = append([]data.Column{{Name: at.position, Type: data.TypeInt}}, columns...)
	}
	for _, want := range columns {
		column, found := table.Column(want.Name)
		switch {
		case !found:
			has := strings.Join(table.Names(), ", ")
			problems = append(problems, fmt.Sprintf("table %s has no column %s (it has %s)", at.table, want.Name, has))
		case want.Type != "" && !column.Holds(want.Type):
			problems = append(problems, fmt.Sprintf("column %s.%s is %s, but is declared as %s", at.table, column.Name, column.Type, want.Type))
		}
	}
	return problems
}

// fingerprint digests the record's header, and its columns among inputs. The log's
// owner may update any others. It is empty if there is no such record.
func (h *Adopted) fingerprint(r Reader, inputs []*Capability, seq int64) (string, error) {
	s := r.newStatement()
	for _, input := range inputs {
		s.selectCapability(h.layout.Slot(input))
	}
	s.keep(s.seq() + " = " + s.args.Add(data.Int(seq)))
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
	return table.VerbatimPrefix + alias + "." + backend.Quote(name)
}

func (h *Adopted) kindExpression() string {
	return "coalesce(CAST(h." + backend.Quote(h.layout.Header.Kind) + " AS TEXT), '')"
}

func (h *Adopted) kindCondition(wanted, unwanted []string, args *backend.Args) (string, bool) {
	if h.ignoreUndeclared {
		return args.In(h.kindExpression(), backend.Texts(wanted)), true
	}
	return leaveOutKinds(h, unwanted, args)
}

func (h *Adopted) refuseKind() error {
	return errors.New("the schema does not list this kind; declare it, or set Log.IgnoreUndeclared")
}

// copyTo makes each table by its owner's definition, and copies all of its columns.
func (h *Adopted) copyTo(r Reader, to backend.Tx, through int64) error {
	for name, position := range h.layout.Sources {
		table := r.Stored.Tables[name]
		shape := &data.Shape{Name: name, Keys: 1, Columns: []data.Column{{Name: position}}}
		for _, c := range table.Columns {
			if !c.Generated && !strings.EqualFold(c.Name, position) {
				shape.Columns = append(shape.Columns, data.Column{Name: c.Name})
			}
		}
		if err := to.Exec(table.Definition); err != nil {
			return err
		}
		if err := r.copyRows(to, shape, through); err != nil {
			return err
		}
	}
	return nil
}
