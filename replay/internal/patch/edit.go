package patch

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/replay/internal/audit"
)

// row has values by the place of their real column. A nil row is no row.
type row map[int]data.Value

// with returns a copy that has some other values.
func (r row) with(values row) row {
	merged := row{}
	maps.Copy(merged, r)
	maps.Copy(merged, values)
	return merged
}

// only returns a copy that has just some columns.
func (r row) only(places []int) row {
	picked := maps.Clone(r)
	maps.DeleteFunc(picked, func(place int, _ data.Value) bool { return !slices.Contains(places, place) })
	return picked
}

func (r row) places() []int { return slices.Sorted(maps.Keys(r)) }

// edit inserts a row, or updates or deletes the stored rows that are alike in all that is compared.
type edit struct {
	table *audit.Table
	// keys has its key, and then the stored one if that is spelled otherwise.
	keys []string
	// before is the stored row, and copies is how many there are. An update leaves one.
	before row
	copies int
	// set has the values that it gives the row, generated ones too. It is nil for a delete.
	set row
	// finder has the columns that tell its rows from all others.
	finder []int
	// siblings has all the edits of its key.
	siblings []*edit

	waits []*wait
	// unreferenced has a condition for each value that it takes away, which says that no row refers to that.
	// It keeps a cascade from happening even where the patch does not count its writes.
	unreferenced []string
	// To get out of another's way, it may start by parking some columns at other values, or by lifting
	// the row out, to insert it again in its turn. It may also leave some columns NULL until the end.
	parked    row
	lifted    bool
	postponed row

	refusal string
}

func (e *edit) inserts() bool   { return e.before == nil }
func (e *edit) deletes() bool   { return e.set == nil }
func (e *edit) isRefused() bool { return e.refusal != "" }

// refuse keeps the first reason.
func (e *edit) refuse(format string, args ...any) {
	if !e.isRefused() {
		e.refusal = fmt.Sprintf(format, args...)
	}
}

// after returns what is known of the row once the edit has been made.
func (e *edit) after() row {
	if e.deletes() {
		return nil
	}
	return e.writable(e.before).with(e.set)
}

// writable returns a copy of a row without its generated columns.
func (e *edit) writable(r row) row {
	r = r.with(nil)
	maps.DeleteFunc(r, func(place int, _ data.Value) bool { return e.table.Real.Columns[place].Generated })
	return r
}

// triggers returns those that the edit fires.
func (e *edit) triggers() []backend.Trigger {
	updated := e.parked.with(e.postponed)
	if !e.inserts() && !e.lifted {
		updated = updated.with(e.set)
	}
	return slices.DeleteFunc(slices.Clone(e.table.Real.Triggers), func(t backend.Trigger) bool {
		isWatched := func(place int) bool { return t.Of == "" || mentions(t.Of, e.table.Real.Columns[place].Name) }
		fires := map[string]bool{"INSERT": e.inserts(), "DELETE": e.deletes() || e.copies > 1, "UPDATE": slices.ContainsFunc(updated.places(), isWatched)}
		return !slices.ContainsFunc(t.Verbs, func(verb string) bool { return fires[verb] })
	})
}

func (e *edit) triggerNames() []string {
	var names []string
	for _, trigger := range e.triggers() {
		names = append(names, trigger.Name)
	}
	return names
}

// storedRow is a row that has a wrong key.
type storedRow struct {
	// raw has its declared columns as they are stored, and read has them by value.
	raw, read []data.Value
	// exact has all its columns, as literals take them.
	exact row
}

// findEdits returns the edits that would put a table right, in key order.
func findEdits(drift Drift) ([]*edit, error) {
	stored, err := readWrongRows(drift)
	if err != nil {
		return nil, err
	}
	var edits []*edit
	for _, keys := range pairKeys(drift, stored) {
		siblings := editKey(drift.Table, stored[keys[len(keys)-1]], data.UnpackAll(drift.Expected[keys[0]]))
		for _, e := range siblings {
			e.keys = keys
			e.siblings = siblings
			for _, key := range keys {
				e.refusal = cmp.Or(whyUntouchable(drift, key), e.refusal)
			}
		}
		edits = append(edits, siblings...)
	}
	return edits, nil
}

// pairKeys gives each wrong key alone, but a missing one together with an extra one that is only spelled
// otherwise. Those are one row, which should keep its undeclared columns.
func pairKeys(drift Drift, stored map[string][]storedRow) [][]string {
	keys := slices.Sorted(maps.Keys(drift.Expected))
	extra := map[string]string{} // by identity
	for _, key := range keys {
		if drift.Expected[key] == "" {
			extra[drift.Table.Identity(stored[key][0].raw, true)] = key
		}
	}
	var pairs [][]string
	paired := map[string]bool{}
	for _, key := range keys {
		pair := []string{key}
		if len(stored[key]) == 0 {
			identity := drift.Table.Identity(data.UnpackAll(key), false)
			if other, found := extra[identity]; found && !paired[other] {
				pair = append(pair, other)
				paired[other] = true
			}
		}
		pairs = append(pairs, pair)
	}
	return slices.DeleteFunc(pairs, func(pair []string) bool { return paired[pair[0]] })
}

// whyUntouchable says why no statement at all should be written for a key, or returns "".
func whyUntouchable(drift Drift, key string) string {
	t := drift.Table
	formless := slices.IndexFunc(t.Columns[:t.Shape.Keys], func(c *audit.Column) bool { return !c.HasForm })
	switch {
	case t.Real.Unwritable != "":
		return "the table is " + t.Real.Unwritable + "; repair what lies behind it"
	case t.Untouchable != "":
		return t.Untouchable
	case drift.Doubt != "":
		return drift.Doubt
	case formless >= 0: // It is then unknown which stored row is which.
		return t.Columns[formless].UnknownForm()
	case drift.Ahead[key]:
		return "it is perhaps ahead of the checkpoint, since a later record writes it; compare again once the program has caught up"
	}
	return ""
}

// readWrongRows reads the table again, in the same snapshot, for all of each wrong row.
func readWrongRows(drift Drift) (map[string][]storedRow, error) {
	if len(drift.Expected) == 0 {
		return nil, nil
	}
	t := drift.Table
	var exact []string
	for _, column := range t.Real.Columns {
		exact = append(exact, t.DB.Exactly(backend.Quote(column.Name)))
	}
	rows := map[string][]storedRow{}
	for values, err := range t.Stored(exact...) {
		if err != nil {
			return nil, err
		}
		raw := values[:len(t.Columns)]
		read := slices.Clone(raw)
		t.Read(read)
		key := string(data.PackAll(nil, read[:t.Shape.Keys]))
		if _, isWrong := drift.Expected[key]; isWrong {
			rows[key] = append(rows[key], storedRow{raw: slices.Clone(raw), read: read, exact: maps.Collect(slices.All(values[len(raw):]))})
		}
	}
	return rows, nil
}

// editKey returns the edits that leave a key with just the expected row, or with none.
func editKey(t *audit.Table, stored []storedRow, expected []data.Value) []*edit {
	finder := placesOf(t.Columns[:t.Shape.Keys])
	if len(stored) == 0 {
		return []*edit{newInsert(t, finder, expected)}
	}
	if len(stored) > 1 {
		finder = placesOf(t.Columns)
	}
	groups := groupAlike(stored, finder)
	// The row that stays keeps its undeclared columns, so it should be the one that is right, if any is.
	kept := max(0, slices.IndexFunc(groups, func(group []storedRow) bool { return len(expected) > 0 && wrongColumns(t, group[0], expected) == nil }))
	var edits []*edit
	for i, group := range groups {
		e := &edit{table: t, before: group[0].exact, copies: len(group), finder: finder}
		if i == kept && len(expected) > 0 {
			e.makeUpdate(group, expected)
		}
		if e.deletes() || len(e.set) > 0 || e.copies > 1 {
			edits = append(edits, e)
		}
	}
	return edits
}

// placesOf returns the real places of those of some columns that are compared.
func placesOf(columns []*audit.Column) []int {
	var places []int
	for _, column := range columns {
		if !column.Ignored {
			places = append(places, column.Place)
		}
	}
	return places
}

// groupAlike puts together the rows that are the same in some columns.
func groupAlike(stored []storedRow, places []int) [][]storedRow {
	var groups [][]storedRow
	groupOf := map[string]int{}
	for _, r := range stored {
		var values []byte
		for _, place := range places {
			values = data.Pack(values, r.exact[place])
		}
		i, met := groupOf[string(values)]
		if !met {
			i = len(groups)
			groupOf[string(values)] = i
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], r)
	}
	return groups
}

// wrongColumns returns the places of the declared columns in which a row differs.
func wrongColumns(t *audit.Table, stored storedRow, expected []data.Value) []int {
	var wrong []int
	for i, column := range t.Columns {
		if differs, _ := t.Leniency.Compare(column.Declared, stored.read[i], expected[i]); differs {
			wrong = append(wrong, i)
		}
	}
	return wrong
}

func newInsert(t *audit.Table, finder []int, expected []data.Value) *edit {
	e := &edit{table: t, finder: finder, set: row{}}
	for i, column := range t.Columns {
		// An ignored column is left to its default unless a handler has a value for it.
		if !column.Ignored || expected[i].Class != data.ClassNull && !column.Generated {
			e.give(column, expected[i], data.Value{})
		}
	}
	for place, column := range t.Real.Columns {
		if _, isSet := e.set[place]; !isSet && !column.Nullable && column.Default == "" && !column.Counted && !column.Generated {
			e.refuse("column %s is required and has no default; declare it, and have the handlers give it a value", column.Name)
		}
	}
	return e
}

func (e *edit) makeUpdate(group []storedRow, expected []data.Value) {
	e.set = row{}
	for _, i := range wrongColumns(e.table, group[0], expected) {
		e.give(e.table.Columns[i], expected[i], group[0].raw[i])
	}
	if slices.ContainsFunc(group, func(r storedRow) bool { return !maps.Equal(r.exact, e.before) }) {
		e.refuse("%d rows have this key, and differ only in columns that are not compared. Choose by hand which to keep", len(group))
	}
	for _, place := range e.set.places() {
		column := e.table.Real.Columns[place]
		if column.Generated && len(e.writable(e.set)) == 0 {
			e.refuse("column %s is generated, and no column that can be written is wrong", column.Name)
		}
		if column.Fixed && !e.lift() {
			const format = "column %s is an identity or a partition's key, and the row cannot be deleted and inserted again unnoticed"
			e.refuse(format, column.Name)
		}
	}
}

func (e *edit) give(column *audit.Column, expected, stored data.Value) {
	e.set[column.Place] = data.Value{}
	switch {
	case expected.Class == data.ClassNull && !column.Nullable:
		e.refuse("column %s cannot be NULL", column.Name)
	case !column.IsOfItsType(expected): // A copy can hold anything.
		e.refuse("%s is not of the type of column %s", expected.Describe(), column.Name)
	case !column.HasForm && expected.Class != data.ClassNull:
		e.refuse("%s", column.UnknownForm())
	default:
		e.set[column.Place] = column.Written(expected, stored)
	}
}

// lift has an update delete its row and insert it again, and reports false if anything could notice.
func (e *edit) lift() bool {
	real := e.table.Real
	isReferredTo := slices.ContainsFunc(real.ForeignKeys, func(key backend.ForeignKey) bool { return key.Parent == real.Name })
	e.lifted = !e.deletes() && real.Movable && !isReferredTo && len(real.Triggers) == 0
	return e.lifted
}
