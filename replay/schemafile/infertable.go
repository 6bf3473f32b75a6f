package schemafile

import (
	"cmp"
	"encoding/json"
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
		external.Caveat = describeUnshared(live, copied)
		if err := in.addColumns(shape, live, copied); err != nil {
			return nil, err
		}
	}
	t := table.New(shape, anyValues{})
	t.External = external
	return t, nil
}

func (s *survey) examine(name string) (*backend.Audited, error) {
	if s.server && strings.Count(name, ".") > 1 { // The server would take the first part for a database.
		return nil, nil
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

func describeUnshared(live, copied *backend.Audited) string {
	var names []string
	for _, column := range slices.Concat(live.Columns, copied.Columns) {
		if !isShared(live, copied, column.Name) {
			names = append(names, column.Name)
		}
	}
	if names == nil {
		return ""
	}
	return "these columns are not compared, since one side lacks them: " + strings.Join(names, ", ")
}

func (in *inference) addColumns(shape *data.Shape, live, copied *backend.Audited) error {
	documents, err := in.copy.findDocuments(copied)
	if err != nil {
		return err
	}
	names := slices.Clone(keyOf(live, copied))
	shape.Keys = len(names)
	for _, column := range live.Columns {
		isInKey := slices.ContainsFunc(names[:shape.Keys], func(key string) bool { return live.Columns[live.Column(key)] == column })
		if !isInKey && isShared(live, copied, column.Name) {
			names = append(names, column.Name)
		}
	}
	for i, name := range names {
		of := in.typeOf(live.Columns[live.Column(name)], copied.Columns[copied.Column(name)])
		switch isInKey := i < shape.Keys; {
		case isInKey && of == data.TypeJSONB:
			of = data.TypeText
		case !isInKey && documents[copied.Column(name)] && (of == data.TypeText || of == data.TypeAny):
			of = data.TypeJSONB
		}
		shape.Columns = append(shape.Columns, data.Column{Name: name, Type: of, Nullable: true})
	}
	return nil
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
	case typed.Means == data.TypeJSON:
		return data.TypeJSONB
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

// findDocuments returns the places of the columns in which the first rows have only JSON objects and arrays, beside NULL.
func (s *survey) findDocuments(t *backend.Audited) (map[int]bool, error) {
	var selected []string
	for _, column := range t.Columns {
		selected = append(selected, column.Select)
	}
	documents := map[int]bool{}
	for row, err := range s.db.Stream("SELECT " + strings.Join(selected, ", ") + " FROM " + t.Name + " LIMIT 100") {
		if err != nil {
			return nil, err
		}
		for place, v := range row {
			soFar, hasMet := documents[place]
			if v.Class != data.ClassNull && (soFar || !hasMet) {
				documents[place] = v.Class == data.ClassText && strings.IndexAny(v.Text, "{[") == 0 && json.Valid([]byte(v.Text))
			}
		}
	}
	return documents, nil
}
