package document

import (
	"bytes"
	"math/big"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/refold/refold/internal/data"
)

// Change is a place at which two documents differ. Each value is JSON, or "" where a document has none.
type Change struct {
	Path             Path
	Stored, Expected string
}

// Leniency is the differences that a comparison lets pass. The zero Leniency passes none.
type Leniency struct {
	Ignored    []Path
	Tolerances []Tolerance
	// FindsDocuments has any two texts that hold JSON objects or arrays compared as documents.
	FindsDocuments bool
}

// Tolerance is how far the numbers at a path, or below it, may be off.
type Tolerance struct {
	Path   Path
	Amount *big.Rat
}

// Ignores reports whether a place is left out on both sides.
func (l Leniency) Ignores(place Path) bool {
	return slices.ContainsFunc(l.Ignored, func(p Path) bool { return p.Covers(place) })
}

// Excuses reports whether a column could pass with another value than the expected one.
func (l Leniency) Excuses(column string) bool {
	isOfColumn := func(p Path) bool { return strings.EqualFold(p[0], column) }
	return slices.ContainsFunc(l.Ignored, isOfColumn) || slices.ContainsFunc(l.Tolerances, func(t Tolerance) bool { return isOfColumn(t.Path) })
}

// areClose reports whether two numbers are equal, or within a tolerance of their place.
func (l Leniency) areClose(place Path, a, b data.Value) bool {
	x, y := exactly(a), exactly(b)
	if x == nil || y == nil {
		return false
	}
	distance := x.Abs(x.Sub(x, y))
	allows := func(t Tolerance) bool { return t.Path.Covers(place) && distance.Cmp(t.Amount) <= 0 }
	return distance.Sign() == 0 || slices.ContainsFunc(l.Tolerances, allows)
}

// exactly returns the number that a value holds, or nil.
func exactly(v data.Value) *big.Rat {
	decimal, err := v.Decimal()
	if err != nil {
		return nil
	}
	number, _ := new(big.Rat).SetString(decimal)
	return number
}

// Compare reports whether a column's stored value differs from the expected one. If they are
// documents, it also says where.
func (l Leniency) Compare(column *data.Column, stored, expected data.Value) (differs bool, inside []Change) {
	place := Path{column.Name}
	if stored == expected || l.Ignores(place) {
		return false, nil
	}
	areFound := l.FindsDocuments && mayBeContainer(stored) && mayBeContainer(expected)
	switch {
	case column.Type == data.TypeJSON || column.Type == data.TypeJSONB || areFound:
		_, changes, areJSON := l.mend(place, stored.Text, expected.Text, nil)
		// A typed read of refold's own table would fail on what it did not write, however equal.
		differs = !areJSON || len(changes) > 0 || !areFound && !l.Excuses(column.Name)
		return differs, slices.DeleteFunc(changes, func(c Change) bool { return len(c.Path) == 1 })
	case column.Type == data.TypeInt || column.Type == data.TypeReal || column.Type == data.TypeDecimal:
		return !l.Excuses(column.Name) || !l.areClose(place, stored, expected), nil
	}
	return true, nil
}

func mayBeContainer(v data.Value) bool {
	return v.Class == data.ClassText && (strings.HasPrefix(v.Text, "{") || strings.HasPrefix(v.Text, "["))
}

// Mend returns a stored document with the expected values wherever it differs. All else keeps its
// text. If the stored text is no document, the result is the expected one.
func (l Leniency) Mend(column, stored, expected string, points Points) string {
	mended, _, _ := l.mend(Path{column}, stored, expected, points)
	return mended
}

func (l Leniency) mend(place Path, stored, expected string, points Points) (mended string, changes []Change, areJSON bool) {
	have, storedIsJSON := parse(stored)
	want, expectedIsJSON := parse(expected)
	if !storedIsJSON || !expectedIsJSON {
		return points.spell(place, want), nil, false
	}
	m := mender{Leniency: l, points: points}
	mended = m.value(place, have, want)
	return mended, m.changes, true
}

// mender goes through two documents together.
type mender struct {
	Leniency
	points  Points
	changes []Change
}

// value returns the text that a place should have, or "" if it should be absent.
func (m *mender) value(place Path, stored, expected node) string {
	if stored.text == expected.text || m.holdsNothingCompared(place, stored) && m.holdsNothingCompared(place, expected) {
		return stored.text
	}
	if stored.kind == expected.kind && (stored.kind == '{' || stored.kind == '[') {
		return m.container(place, stored, expected)
	}
	if stored.kind == expected.kind && m.areEqualScalars(place, stored, expected) {
		return stored.text
	}
	m.changes = append(m.changes, Change{Path: slices.Clone(place), Stored: stored.text, Expected: expected.text})
	return m.points.spell(place, expected)
}

// holdsNothingCompared reports whether a value is absent or ignored, or is a member that has only such
// members. So a handler need not make an object for the sake of what is ignored in it.
func (m *mender) holdsNothingCompared(place Path, n node) bool {
	if n.isAbsent() || m.Ignores(place) {
		return true
	}
	if len(m.Ignored) == 0 || n.kind != '{' || len(n.children) == 0 || isElement(n.step) {
		return false
	}
	return !slices.ContainsFunc(n.children, func(child node) bool { return !m.holdsNothingCompared(append(place, child.step), child) })
}

func (m *mender) areEqualScalars(place Path, a, b node) bool {
	if a.kind == '0' {
		return m.areClose(place, data.Text(a.text), data.Text(b.text))
	}
	x, _ := jsontext.AppendUnquote(nil, a.text) // They are strings, since null, true and false have one spelling each.
	y, _ := jsontext.AppendUnquote(nil, b.text)
	return bytes.Equal(x, y)
}

// container mends the children that are stored, and then adds the others.
func (m *mender) container(place Path, stored, expected node) string {
	earlier := len(m.changes)
	unmet := map[string]node{}
	for _, child := range expected.children {
		unmet[child.step] = child
	}
	var children []node
	for _, child := range stored.children {
		child.text = m.value(append(place, child.step), child, unmet[child.step])
		children = append(children, child)
		delete(unmet, child.step)
	}
	for _, child := range expected.children {
		if _, isNew := unmet[child.step]; isNew {
			child.text = m.value(append(place, child.step), node{}, child)
			children = append(children, child)
		}
	}
	if len(m.changes) == earlier {
		return stored.text
	}
	if stored.kind == '[' {
		children = withoutHoles(children, expected.children)
	}
	return stored.with(children)
}

// withoutHoles keeps each element at its index, where one that is ignored is absent on one side.
func withoutHoles(mended, expected []node) []node {
	for i := range mended {
		if mended[i].isAbsent() && i >= len(expected) {
			return mended[:i]
		}
		if mended[i].isAbsent() {
			mended[i].text = expected[i].text
		}
	}
	return mended
}
