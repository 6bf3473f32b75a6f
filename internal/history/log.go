package history

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/refold/refold/internal/backend"
)

// Log describes another program's log. capability.Log documents its fields.
type Log struct {
	Table, Source, Select, Where string
	Position, Kind, Time         string
	TimeFormat                   TimeFormat
	IgnoreUndeclared             bool
	Sequence                     string
	Ordered                      bool
	// DeclaredAt is its place in a schema file, or empty.
	DeclaredAt string
}

// checked returns the log with its defaults. One with a filter comes back as expressions.
func (l Log) checked() (Log, error) {
	switch {
	case l.Table+l.Source == "" || l.Kind == "":
		return l, errors.New("an adopted Log needs its Table and its Kind column")
	case l.Table != "" && l.Source+l.Select != "":
		return l, errors.New("Log.Source and Log.Select take the place of Log.Table; leave that out")
	case l.Time != "" && !l.TimeFormat.valid():
		return l, fmt.Errorf("set Log.TimeFormat, to say how column %s stores times", l.Time)
	}
	l.Position = cmp.Or(l.Position, rowID)
	if l.Table == "" || l.Where == "" {
		return l, nil
	}
	l.Source, l.Table = backend.Quote(l.Table), ""
	for _, column := range []*string{&l.Position, &l.Kind, &l.Time} {
		if *column != "" {
			*column = l.Source + "." + backend.Quote(*column)
		}
	}
	return l, nil
}

// header returns the log's header table. For expressions that is a subquery, which the database
// merges into each statement. Each of the author's texts ends a line, in case it ends in a comment.
func (l Log) header() HeaderTable {
	if l.Table != "" {
		return HeaderTable{Name: l.Table, Position: l.Position, Kind: l.Kind, Time: l.Time, TimeFormat: l.TimeFormat}
	}
	header := HeaderTable{Name: "(log)", Position: "(position)", Kind: "(kind)", TimeFormat: l.TimeFormat}
	columns := []string{As(l.Position, header.Position), As(l.Kind, header.Kind)}
	if l.Time != "" {
		header.Time = "(time)"
		columns = append(columns, As(l.Time, header.Time))
	}
	header.query = "(SELECT " + strings.Join(columns, ", ") + ", " + cmp.Or(l.Select, "*") + "\nFROM " + l.Source + "\n"
	if l.Where != "" {
		header.query += "WHERE " + l.Where + "\n"
	}
	header.query += ")"
	return header
}

// As renders an expression under a name, for a select list.
func As(expression, name string) string { return "(" + expression + "\n) AS " + backend.Quote(name) }

// HasExpressions reports whether the log is anything but the columns of one table or view.
func (h *Adopted) HasExpressions() bool { return h.layout.Header.query != "" }

// selectPositions renders a query for every position, under the alias h.
func (h *Adopted) selectPositions(wrap string) string {
	header := h.layout.Header
	return "SELECT " + wrap + "(h." + backend.Quote(header.Position) + ") FROM " + h.layout.from(header.Name) + " h"
}

// HeadQuery renders a query for the last position, which is 0 if the log is empty.
func (h *Adopted) HeadQuery() string { return "SELECT coalesce((" + h.selectPositions("max") + "), 0)" }

// LacksIndex reports whether reading the log in order needs a sort.
func (h *Adopted) LacksIndex(log backend.Tx) (bool, error) {
	return log.NeedsSort(h.selectPositions("") + " ORDER BY 1")
}
