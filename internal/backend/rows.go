package backend

import (
	"strconv"

	"github.com/refold/refold/internal/data"
)

// First returns a copy of a result's first row, or nil if it has none.
func First(rows data.Rows) ([]data.Value, error) {
	for row, err := range rows {
		return append([]data.Value(nil), row...), err
	}
	return nil, nil
}

// Strings returns the first column of a result.
func Strings(rows data.Rows) ([]string, error) {
	var all []string
	for row, err := range rows {
		if err != nil {
			return nil, err
		}
		all = append(all, row[0].Text)
	}
	return all, nil
}

// Integer returns the first value of a result as an integer, or 0 if there is none.
func Integer(rows data.Rows) (int64, error) {
	for row, err := range rows {
		if err != nil {
			return 0, err
		}
		return row[0].Int, nil
	}
	return 0, nil
}

// PageRows is the most rows that Limited reads with no cursor.
const PageRows = 256

// Limited runs a query for at most limit rows, or for all of them if limit is 0.
func Limited(q Querier, sql string, args Args, limit int) data.Rows {
	if limit > 0 {
		// In the text, because SQLite compiles a statement again whenever a
		// parameter that it used in planning is bound.
		sql += " LIMIT " + strconv.Itoa(limit)
	}
	if limit > 0 && limit <= PageRows {
		return q.Query(sql, args...)
	}
	return q.Stream(sql, args...)
}
