//go:build cgo

package sqlite

import (
	"cmp"
	"slices"
	"strings"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// This file finds the rules of a table that another program maintains.

func (t *tx) Examine(quoted string) (*backend.Audited, error) {
	name := strings.ReplaceAll(strings.TrimPrefix(quoted, `"main".`), `""`, `"`)
	table, definition, err := t.examineColumns(name[1 : len(name)-1])
	if table == nil || table.Unwritable != "" || err != nil {
		return table.audited(), err
	}
	for _, item := range definition {
		for _, condition := range item.after("CHECK") {
			table.Checks = append(table.Checks, backend.Check{Name: "CHECK " + condition, Condition: condition})
		}
		if item.has("CONFLICT") {
			table.OrAbort = " OR ABORT"
		}
	}
	return table.audited(), cmp.Or(t.findUniques(table), t.findForeignKeys(table), t.findTriggers(table))
}

// examined is a table, with its name unquoted.
type examined struct {
	backend.Audited
	name string
}

func (e *examined) audited() *backend.Audited {
	if e == nil {
		return nil
	}
	return &e.Audited
}

// examineColumns returns nil if there is no such table. It also returns the items of the table's definition.
func (t *tx) examineColumns(name string) (*examined, []phrase, error) {
	const find = "SELECT name, sql FROM sqlite_schema WHERE type IN ('table', 'view') AND name = $1 COLLATE NOCASE"
	found, err := backend.First(t.Query(find, data.Text(name)))
	if found == nil {
		return nil, nil, err
	}
	table := &examined{name: found[0].Text}
	table.Name = backend.Quote(table.name)
	table.Alias = table.Name
	table.RowID = "_rowid_"
	statement := newPhrase(found[1].Text)
	items, options := statement.list()
	if kind := strings.ToUpper(statement.word(1)); kind != "TABLE" {
		table.Unwritable = map[string]string{"VIEW": backend.AView, "VIRTUAL": backend.AVirtualTable}[kind]
		items = nil
	}

	table.Movable = options.has("ROWID") // That follows WITHOUT.

	key := map[int64]string{}
	const list = `SELECT name, type, "notnull", coalesce(dflt_value, ''), pk, hidden FROM pragma_table_xinfo($1) ORDER BY cid`
	for row, err := range t.Query(list, data.Text(table.name)) {
		if err != nil {
			return nil, nil, err
		}
		column := &backend.AuditedColumn{FullType: row[1].Text, Default: row[3].Text}
		column.Column = backend.Column{Name: row[0].Text, Type: row[1].Text, Nullable: row[2].Int == 0, Generated: row[5].Int > 1}
		column.Select = t.Exactly(backend.Quote(column.Name))
		describeAffinity(column, options.has("STRICT"))
		if place := len(table.Columns); place < len(items) {
			column.Collation = collationOf(items[place])
		}
		if row[4].Int > 0 {
			key[row[4].Int] = column.Name
		}
		table.Columns = append(table.Columns, column)
	}
	for place := range int64(len(key)) {
		table.Key = append(table.Key, key[place+1])
	}
	return table, items, nil
}

func collationOf(column phrase) string {
	for _, name := range column.after("COLLATE") {
		if name = strings.Trim(name, "\"'`[]"); !strings.EqualFold(name, "BINARY") {
			return name
		}
	}
	return ""
}

func term(expression, collation string) backend.Term {
	sql := expression + " COLLATE " + backend.Quote(cmp.Or(collation, "BINARY"))
	return backend.Term{SQL: sql, Caseless: strings.EqualFold(collation, "NOCASE")}
}

func (t *tx) findUniques(table *examined) error {
	const list = `SELECT i.name, i.origin, coalesce(m.sql, '') FROM pragma_index_list($1) i
LEFT JOIN sqlite_schema m ON m.name = i.name AND m.type = 'index' WHERE i."unique" ORDER BY i.name`
	keyHasIndex := false
	for index, err := range t.Query(list, data.Text(table.name)) {
		if err != nil {
			return err
		}
		keyHasIndex = keyHasIndex || index[1].Text == "pk"
		unique, err := t.describeUnique(index[0].Text, newPhrase(index[2].Text))
		if err != nil {
			return err
		}
		table.Uniques = append(table.Uniques, unique)
	}
	if len(table.Key) == 1 && !keyHasIndex { // It is the rowid.
		column := table.Columns[table.Column(table.Key[0])]
		table.Movable = true
		column.Counted = true
		column.Nullable = false
		column.Classes = []data.Class{data.ClassInt}
		table.Uniques = append(table.Uniques, backend.Unique{Name: "(" + column.Name + ")", Terms: []backend.Term{{SQL: backend.Quote(column.Name)}}})
	}
	return nil
}

// describeUnique takes an empty definition for the index of a constraint.
func (t *tx) describeUnique(index string, definition phrase) (backend.Unique, error) {
	var unique backend.Unique
	items, rest := definition.list()
	if len(rest) > 0 {
		unique.Where = rest[1:].String()
	}
	var names []string
	for row, err := range t.Query("SELECT name, coll FROM pragma_index_xinfo($1) WHERE key ORDER BY seqno", data.Text(index)) {
		if err != nil {
			return unique, err
		}
		name, expression := row[0].Text, backend.Quote(row[0].Text)
		if row[0].Class == data.ClassNull {
			item := items[len(names)]
			if order := item.index("ASC", "DESC"); order > 0 && order == len(item)-1 {
				item = item[:order]
			}
			name, expression = item.String(), "("+item.String()+")"
		}
		names = append(names, name)
		unique.Terms = append(unique.Terms, term(expression, row[1].Text))
	}
	unique.Name = "(" + strings.Join(names, ", ") + ")"
	return unique, nil
}

func (t *tx) findForeignKeys(table *examined) error {
	const list = `SELECT m.name, m.sql, k."table", k.seq, k."from", k."to",
	k.on_update <> 'NO ACTION' OR k.on_delete <> 'NO ACTION' FROM sqlite_schema m, pragma_foreign_key_list(m.name) k
WHERE m.type = 'table' AND (m.name = $1 OR k."table" = $1 COLLATE NOCASE) ORDER BY m.name, k.id, k.seq`
	for row, err := range t.Query(list, data.Text(table.name)) {
		if err != nil {
			return err
		}
		parent, _, err := t.examineColumns(row[2].Text)
		if err != nil {
			return err
		}
		place := int(row[3].Int)
		if place == 0 {
			items, _ := newPhrase(row[1].Text).list()
			deferred := slices.ContainsFunc(items, func(item phrase) bool { return item.has("DEFERRED") })
			table.ForeignKeys = append(table.ForeignKeys, backend.ForeignKey{Child: backend.Quote(row[0].Text), Deferrable: deferred, Acts: row[6].Int == 1})
		}
		parent.addTerms(&table.ForeignKeys[len(table.ForeignKeys)-1], place, row[4].Text, row[5].Text)
	}
	table.ForeignKeys = slices.DeleteFunc(table.ForeignKeys, func(key backend.ForeignKey) bool { return key.Parent == "" })
	return nil
}

// addTerms adds a pair of columns to a foreign key that leads to this table. With no name, the parent's
// column is that of its primary key. SQLite lets a foreign key lead nowhere, and such a one gets no parent.
func (e *examined) addTerms(key *backend.ForeignKey, place int, from, to string) {
	if e != nil && to == "" && place < len(e.Key) {
		to = e.Key[place]
	}
	if e == nil || e.Column(to) < 0 {
		key.Parent = ""
		return
	}
	collation := e.Columns[e.Column(to)].Collation
	child, parent := term(backend.Quote(from), collation), term(backend.Quote(to), collation)
	child.Column, parent.Column = from, to
	key.Parent = e.Name
	key.From = append(key.From, child)
	key.To = append(key.To, parent)
}

func (t *tx) findTriggers(table *examined) error {
	attached, err := t.attachedTo(table.name)
	for _, a := range attached {
		if a.kind != "trigger" {
			continue
		}
		words := newPhrase(a.definition)
		verb := strings.ToUpper(words.word(words.index("INSERT", "UPDATE", "DELETE")))
		trigger := backend.Trigger{Name: a.name, Code: words[words.index("BEGIN"):].String(), Verbs: []string{verb}}
		if of, on := words.index("OF"), words.index("ON"); of >= 0 && of < on {
			trigger.Of = words[of:on].String()
		}
		table.Triggers = append(table.Triggers, trigger)
	}
	return err
}
