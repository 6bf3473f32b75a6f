package cli

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// Table prints aligned columns of text that is made safe for a terminal.
type Table struct{ *tabwriter.Writer }

// NewTable returns a Table, which writes to w when it is flushed.
func NewTable(w io.Writer) Table { return Table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)} }

// Row adds a line. One with a single cell stands outside the columns.
func (t Table) Row(cells ...string) {
	for i, cell := range cells {
		cells[i] = Line(cell)
	}
	fmt.Fprintln(t, strings.Join(cells, "\t"))
}
