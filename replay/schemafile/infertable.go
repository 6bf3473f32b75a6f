package schemafile

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/table"
)

// This file declares one table from what two databases say of it.

// anyValues is the codec of a table whose types were inferred, and so are no rule for its values.
type anyValues struct{ table.Codec }

func (anyValues) Check([]data.Value) error { return nil }

// declare returns nil for something that holds no rows of its own.
func (in *inference) declare(name string) (*table.Table, error) {
	live, liveErr := in.live.examine(name)
	copied, copyErr := in.copy.examine(name)
	isShadow, shadowErr := in.isShadow(name)
	if err := cmp.Or(liveErr, copyErr, shadowErr); err != nil {
		return nil, err
	}
	if either := cmp.Or(live, copied); isShadow || either != nil && either.Unwritable == backend.AView {
		return nil, nil
	}
	shape := &data.Shape{Name: name}
	external := &table.External{Supplier: table.Copy, Incomparable: whyIncomparable(name, live, copied)}
	if external.Incomparable == "" {
		external.Untouchable = in.whyUntouchable(name, live)
		external.Caveat = in.describeMismatches(live, copied)
		external.Leniency.FindsDocuments = true
		in.addColumns(shape, live, copied)
	}
	t := table.New(shape, anyValues{})
	t.External = external
	return t, nil
}

// unreadable stands for a table that cannot be read. On SQLite that is a virtual one whose module is missing.
var unreadable = &backend.Audited{Unwritable: backend.AVirtualTable}

func (s *survey) examine(name string) (*backend.Audited, error) {
	if s.server && strings.Count(name, ".") > 1 { // The server would take the first part for a database.
		return nil, nil
	}
	if slices.Contains(s.unreadable, name) {
		return unreadable, nil
	}
	return s.db.Examine(backend.QuoteDotted(name))
}

// shadowName matches the tables in which SQLite keeps a full-text or a spatial index.
var shadowName = regexp.MustCompile(`^(.+)_(?:config|content|data|docsize|idx|node|parent|rowid|segdir|segments|stat)$`)

// isShadow reports whether a table is part of a virtual one. Its rows depend on the order of writes.
func (in *inference) isShadow(name string) (bool, error) {
	parts := shadowName.FindStringSubmatch(name)
	if parts == nil {
		return false, nil
	}
	whole, err := in.live.examine(parts[1])
	return whole != nil && whole.Unwritable == backend.AVirtualTable, err
}

// keyOf prefers the live table's primary key. A copy that CREATE TABLE AS made has none.
func keyOf(live, copied *backend.Audited) []string {
	if live.Key != nil {
		return live.Key
	}
	return copied.Key
}

// isShared reports whether both tables have a column, under a name that is safe to show.
func isShared(live, copied *backend.Audited, column string) bool {
	return live.Column(column) >= 0 && copied.Column(column) >= 0 && backend.IsPlainText(column)
}

func whyIncomparable(name string, live, copied *backend.Audited) string {
	switch {
	case live == nil && copied == nil || !backend.IsPlainText(name):
		return "their names have a dot or a character that cannot be shown"
	case live == unreadable || copied == unreadable:
		return "they cannot be read"
	case live == nil:
		return "only the copy has them"
	case copied == nil:
		return "the copy lacks them"
	case keyOf(live, copied) == nil:
		return "they have no primary key, which a schema file could supply"
	case slices.ContainsFunc(keyOf(live, copied), func(column string) bool { return !isShared(live, copied, column) }):
		return "one side lacks a column of their key"
	}
	return ""
}

func (in *inference) whyUntouchable(name string, live *backend.Audited) string {
	isGuard := func(t backend.Trigger) bool { return strings.HasPrefix(t.Name, backend.OwnPrefix) }
	if name == in.logTable || slices.ContainsFunc(live.Triggers, isGuard) {
		return "it seems to be part of the log, which refold never alters; if it is not, declare it in a schema file"
	}
	return ""
}

// describeMismatches says where the two tables' columns do not match up, or returns "".
func (in *inference) describeMismatches(live, copied *backend.Audited) string {
	var unshared, retyped, remarks []string
	for _, column := range slices.Concat(live.Columns, copied.Columns) {
		if !isShared(live, copied, column.Name) {
			unshared = append(unshared, column.Name)
		} else if in.live.server && in.copy.server && column.FullType != copied.Columns[copied.Column(column.Name)].FullType {
			retyped = append(retyped, column.Name)
		}
	}
	if unshared != nil {
		remarks = append(remarks, "these columns are not compared, since one side lacks them: "+strings.Join(unshared, ", "))
	}
	if retyped != nil {
		remarks = append(remarks, "these have other types in the copy, and are compared as this table would store them: "+strings.Join(retyped, ", "))
	}
	return strings.Join(remarks, "; ")
}

func (in *inference) addColumns(shape *data.Shape, live, copied *backend.Audited) {
	var places []int // among the live table's columns
	for _, name := range keyOf(live, copied) {
		places = append(places, live.Column(name))
	}
	shape.Keys = len(places)
	for place, column := range live.Columns {
		if !slices.Contains(places, place) && isShared(live, copied, column.Name) {
			places = append(places, place)
		}
	}
	for _, place := range places {
		column := live.Columns[place]
		of := in.typeOf(column, copied.Columns[copied.Column(column.Name)])
		shape.Columns = append(shape.Columns, data.Column{Name: column.Name, Type: of, Nullable: true})
	}
}

// typeOf goes by PostgreSQL's type, if either side has one. SQLite's types say too little of its values.
func (in *inference) typeOf(live, copied *backend.AuditedColumn) data.Type {
	typed := live
	if !in.live.server {
		typed = copied
	}
	switch {
	case !in.live.server && !in.copy.server:
		return data.TypeAny
	case typed.Means == data.TypeJSON: // A patch then writes the copy's own text.
		return data.TypeText
	case typed.Means != "":
		return typed.Means
	case typed.Prefers == data.ClassInt:
		return data.TypeInt
	case typed.Prefers == data.ClassBlob:
		return data.TypeBlob
	case typed.Type == "real" || typed.Type == "double precision":
		return data.TypeReal
	}
	return data.TypeText
}
