package audit

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/replay/internal/diff"
)

// Patch gathers a table's differences, and turns them into SQL. Each statement is guarded by the
// values that were seen, so it does nothing to a row that has changed since.
type Patch struct {
	table *Table
	keys  map[string]*wrongKey
	// timeSample has a stored value of each time column, whose form new values follow.
	timeSample map[int]data.Value
}

// wrongKey is a key at which the table is wrong.
type wrongKey struct {
	expected []data.Value // or nil for no row
	// stored has the converted values of each row with that key, and guards has the condition that
	// finds each.
	stored [][]data.Value
	guards []string
}

// NewPatch returns a patch that has no differences yet.
func (t *Table) NewPatch() *Patch {
	return &Patch{table: t, keys: map[string]*wrongKey{}, timeSample: map[int]data.Value{}}
}

func (p *Patch) keyOf(row []data.Value) string {
	return string(data.PackAll(nil, row[:p.table.shape.Keys]))
}

// Add takes a difference.
func (p *Patch) Add(d diff.Difference) {
	row := d.Expected
	if row == nil {
		row = d.Stored
	}
	key := p.keyOf(row)
	if p.keys[key] == nil {
		p.keys[key] = &wrongKey{}
	}
	if d.Expected != nil {
		p.keys[key].expected = d.Expected
	} else if d.Repeats != nil {
		p.keys[key].expected = d.Repeats
	}
}

// Statements returns the repair: its deletes, then its updates, and then its inserts.
func (p *Patch) Statements() ([]string, error) {
	if len(p.keys) == 0 {
		return nil, nil
	}
	if err := p.readGuards(); err != nil {
		return nil, err
	}
	var deletes, updates, inserts []string
	for _, key := range slices.Sorted(maps.Keys(p.keys)) {
		k := p.keys[key]
		kept := p.rowToKeep(k)
		for i, guard := range k.guards {
			if kept < 0 || !slices.Equal(k.stored[i], k.stored[kept]) {
				deletes = append(deletes, "DELETE FROM "+p.table.Actual.Name+" WHERE "+guard+";")
			} else if i != kept {
				deletes = append(deletes, "-- Choose by hand which of the equal rows to delete, where "+guard)
			}
		}
		if kept >= 0 && !slices.Equal(k.stored[kept], k.expected) {
			updates = append(updates, p.update(k, kept))
		} else if kept < 0 && k.expected != nil {
			inserts = append(inserts, p.insert(k.expected))
		}
	}
	return slices.Concat(deletes, updates, inserts), nil
}

// rowToKeep picks the stored row that a key keeps, with its undeclared columns. It returns -1 for none.
func (p *Patch) rowToKeep(k *wrongKey) int {
	if k.expected == nil || len(k.stored) == 0 {
		return -1
	}
	kept := max(0, slices.IndexFunc(k.stored, func(row []data.Value) bool { return slices.Equal(row, k.expected) }))
	hasTwin := slices.ContainsFunc(k.stored[kept+1:], func(row []data.Value) bool { return slices.Equal(row, k.stored[kept]) })
	if hasTwin && len(p.table.Actual.Columns) == len(p.table.shape.Columns) {
		return -1 // No guard tells equal rows apart, and nothing is lost if they all go and one is inserted.
	}
	return kept
}

// readGuards reads the table again, in the same snapshot, for the wrong rows' values as they are stored.
func (p *Patch) readGuards() error {
	var selected []string
	var holds []func(data.Value) string
	for _, column := range p.table.columns() {
		seen, condition := p.table.db.Guard(column)
		selected = append(selected, seen)
		holds = append(holds, condition)
	}
	for row, err := range p.table.scan(selected...) {
		if err != nil {
			return err
		}
		converted, seen := row[:len(holds)], row[len(holds):]
		p.sampleTimes(seen)
		k := p.keys[p.keyOf(converted)]
		if k == nil {
			continue
		}
		conditions := make([]string, len(holds))
		for i, condition := range holds {
			conditions[i] = condition(seen[i])
		}
		k.stored = append(k.stored, slices.Clone(converted))
		k.guards = append(k.guards, strings.Join(conditions, " AND "))
	}
	return nil
}

func (p *Patch) sampleTimes(seen []data.Value) {
	for i, column := range p.table.shape.Columns {
		if column.Type == data.TypeTimestamp && seen[i].Class != data.ClassNull {
			p.timeSample[i] = seen[i]
		}
	}
}

func (p *Patch) update(k *wrongKey, row int) string {
	var changes []string
	for i, column := range p.table.columns() {
		if k.stored[row][i] != k.expected[i] {
			changes = append(changes, backend.Quote(column.Name)+" = "+p.table.db.Literal(p.toStore(i, k.expected[i])))
		}
	}
	return "UPDATE " + p.table.Actual.Name + " SET " + strings.Join(changes, ", ") + " WHERE " + k.guards[row] + ";"
}

func (p *Patch) insert(row []data.Value) string {
	db, name := p.table.db, p.table.Actual.Name
	var names, values, sameKey []string
	for i, column := range p.table.columns() {
		value := p.toStore(i, row[i])
		names = append(names, column.Name)
		values = append(values, db.Literal(value))
		if _, holds := db.Guard(column); i < p.table.shape.Keys {
			sameKey = append(sameKey, holds(value))
		}
	}
	return "INSERT INTO " + name + " (" + backend.List("", names) + ") " + p.table.Actual.Override + "SELECT " + strings.Join(values, ", ") +
		" WHERE NOT EXISTS (SELECT 1 FROM " + name + backend.Where(sameKey) + ");"
}

// toStore gives a value the form that its column's stored values have.
func (p *Patch) toStore(column int, v data.Value) data.Value {
	if v.Class == data.ClassText && p.table.columns()[column].Type == "bytea" {
		return data.Blob(v.Text)
	}
	t, isTime := v.Time()
	if !isTime || p.table.shape.Columns[column].Type != data.TypeTimestamp {
		return v
	}
	sample := p.timeSample[column]
	if sample.Class == data.ClassText { // A server shows a number as text too.
		sample = convert(sample, data.TypeInt, "")
	}
	switch {
	case sample.Class == data.ClassInt && data.NanosInUnit(sample) == 1:
		return data.Int(v.Int * 1000)
	case sample.Class == data.ClassInt:
		return data.Int(v.Int / (data.NanosInUnit(sample) / 1000))
	case sample.Class == data.ClassReal:
		return data.Real(float64(v.Int) * 1000 / float64(data.NanosInUnit(sample)))
	}
	if parts := zonelessTime.FindStringSubmatch(sample.Text); parts != nil {
		return data.Text(t.Format(time.DateOnly + parts[1] + "15:04:05.999999"))
	}
	return data.Text(t.Format(time.RFC3339Nano))
}

// zonelessTime captures what stands between the date and the time.
var zonelessTime = regexp.MustCompile(`^[\d-]{10}([T ])[\d:.]+$`)
