package postgres

import (
	"strconv"
	"strings"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// Find has one statement for each search.
func (t *tx) Find(searches []backend.Search, found func(search, values int, row []data.Value)) error {
	if !t.mode.IsShortWrite() { // One of those has this setting already, and for the same reason.
		if err := t.Exec("SET LOCAL enable_seqscan = off"); err != nil {
			return err
		}
	}
	queries := make([]backend.Query, len(searches))
	for i, search := range searches {
		queries[i] = renderSearch(search)
	}
	return backend.QueryAll(t, queries, func(search int, rows data.Rows) error {
		for row, err := range rows {
			if err != nil {
				return err
			}
			found(search, int(row[0].Int)-1, row[1:])
		}
		return nil
	})
}

func renderSearch(search backend.Search) backend.Query {
	var columns []data.Column
	var names, conditions []string
	for i, place := range search.Columns {
		columns = append(columns, search.Table.Columns[place])
		names = append(names, "v"+strconv.Itoa(i))
		conditions = append(conditions, "t."+backend.Quote(columns[i].Name)+" = wanted."+names[i])
	}
	var args backend.Args
	wanted := unnest(columns, search.Values, &args) + " WITH ORDINALITY wanted (" + strings.Join(names, ", ") + ", n)"
	// The OFFSET keeps it a lookup for each of the values. A join that is planned while the table is small would read all of it.
	rows := "SELECT " + backend.List("t.", search.Table.Names()) + " FROM " + backend.Quote(search.Table.Name) + " t" +
		backend.Where(conditions) + " OFFSET 0"
	return backend.Query{SQL: "SELECT wanted.n, found.* FROM " + wanted + ", LATERAL (" + rows + ") found", Args: args}
}
