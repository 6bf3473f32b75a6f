package backend

import (
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"

	"github.com/refold/refold/internal/data"
)

// Quote makes a name an SQL identifier.
func Quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// List quotes names, puts prefix before each, and joins them with commas.
func List(prefix string, names []string) string {
	var b strings.Builder
	for i, name := range names {
		if i > 0 {
			b.WriteString(", ")
		}
		b.WriteString(prefix)
		b.WriteString(Quote(name))
	}
	return b.String()
}

// Args collects the parameters of a statement.
type Args []data.Value

// Add appends values, and returns their placeholders joined with commas.
func (a *Args) Add(values ...data.Value) string {
	var marks []byte
	for i, v := range values {
		if i > 0 {
			marks = append(marks, ", "...)
		}
		*a = append(*a, v)
		marks = strconv.AppendInt(append(marks, '$'), int64(len(*a)), 10)
	}
	return string(marks)
}

// In renders the condition that an expression is one of some values.
func (a *Args) In(expression string, values []data.Value) string {
	if len(values) == 0 {
		return "FALSE"
	}
	return expression + " IN (" + a.Add(values...) + ")"
}

// Ints converts integers to values.
func Ints(ints []int64) []data.Value {
	values := make([]data.Value, len(ints))
	for i, n := range ints {
		values[i] = data.Int(n)
	}
	return values
}

// Texts converts strings to values.
func Texts(texts []string) []data.Value {
	values := make([]data.Value, len(texts))
	for i, s := range texts {
		values[i] = data.Text(s)
	}
	return values
}

// Literal renders a column's default, or NULL, in a form that both databases
// convert to the column's type.
func Literal(c data.Column) string {
	switch {
	case c.Default == nil:
		return "NULL"
	case c.Type == data.TypeBool:
		return strconv.FormatBool(*c.Default == "1")
	case c.Type.Class() == data.ClassText:
		return "'" + strings.ReplaceAll(*c.Default, "'", "''") + "'"
	default:
		return *c.Default
	}
}

// ColumnDefinition renders a column for CREATE TABLE or ADD COLUMN.
func ColumnDefinition(c data.Column, sqlType string) string {
	definition := Quote(c.Name) + " " + sqlType
	if !c.Nullable {
		definition += " NOT NULL"
	}
	if c.Default != nil {
		definition += " DEFAULT " + Literal(c)
	}
	return definition
}

// OwnPrefix starts the name of everything that the engine makes for itself.
const OwnPrefix = "refold_"

// ObjectName names an index, constraint or trigger of a table. The name depends
// on the table's name at the time, so a staging table's do not clash with those
// of the table that it will replace.
func ObjectName(table string, parts ...string) string {
	whole := strings.Join(append([]string{strings.TrimPrefix(table, OwnPrefix)}, parts...), "_")
	sum := crc32.NewIEEE()
	_, _ = fmt.Fprint(sum, table, parts)
	suffix := "_" + hex.EncodeToString(sum.Sum(nil))
	return OwnPrefix + whole[:min(len(whole), data.MaxName-len(OwnPrefix)-len(suffix))] + suffix
}

// WriteStatement renders the statement that applies a change to some rows.
// tuples is their placeholders, as in "(?, ?), (?, ?)".
func WriteStatement(c data.Change, tuples string) string {
	if c.Op == data.Delete {
		return "DELETE FROM " + Quote(c.Table.Name) + " WHERE (" + List("", c.Table.KeyNames()) + ") = " + tuples
	}
	return InsertStatement(c, "VALUES "+tuples)
}

// InsertStatement inserts or upserts the rows of a VALUES list or a SELECT. An
// upsert leaves alone a row that is equal, and unlike REPLACE it cascades nothing.
func InsertStatement(c data.Change, rows string) string {
	table := Quote(c.Table.Name)
	insert := "INSERT INTO " + table + " (" + List("", c.Table.Names()) + ") " + rows
	if c.Op == data.Insert {
		return insert
	}
	var names, updates []string
	for place, column := range c.Table.Columns {
		if place < c.Table.Keys || c.Only != "" && !c.Only.Has(place) {
			continue
		}
		name := Quote(column.Name)
		value := "excluded." + name
		if c.Only == "" && column.Type.MayBeLong() {
			// PostgreSQL writes a long value again, unless it is assigned the very one that is stored.
			value = "CASE WHEN " + table + "." + name + " = " + value + " THEN " + table + "." + name + " ELSE " + value + " END"
		}
		names = append(names, column.Name)
		updates = append(updates, name+" = "+value)
	}
	insert += " ON CONFLICT (" + List("", c.Table.KeyNames()) + ") DO "
	if len(names) == 0 {
		return insert + "NOTHING"
	}
	differs := "(" + List(table+".", names) + ") IS DISTINCT FROM (" + List("excluded.", names) + ")"
	return insert + "UPDATE SET " + strings.Join(updates, ", ") + " WHERE " + differs
}

// ScanStatement renders the SELECT of an Inspector's Scan.
func ScanStatement(table *Table, columns []string) string {
	return "SELECT " + List("t.", columns) + " FROM " + Quote(table.Name) + " t"
}

// Where joins conditions into a WHERE clause, which is empty if there are none.
func Where(conditions []string) string {
	if len(conditions) == 0 {
		return ""
	}
	return " WHERE " + strings.Join(conditions, " AND ")
}

// QuoteDotted quotes a table's name, in which a dot follows the name of a schema.
func QuoteDotted(name string) string { return strings.ReplaceAll(Quote(name), ".", `"."`) }
