package audit

import (
	"cmp"
	"strconv"
	"time"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/document"
	"github.com/refold/refold/internal/form"
)

// Column is a declared column, with the real one behind it.
type Column struct {
	*backend.AuditedColumn
	Declared *data.Column
	// Place is its place among the real columns.
	Place int
	// Ignored says that it is left out on both sides.
	Ignored bool
	// HasForm says that the form of its values is known, so that they can be written.
	HasForm bool

	form     form.Form
	stated   bool // the form is, so a value in any other is wrong
	points   document.Points
	leniency document.Leniency
}

func (t *Table) newColumn(declared *data.Column) *Column {
	place := t.Real.Column(declared.Name)
	c := &Column{AuditedColumn: t.Real.Columns[place], Declared: declared, Place: place, points: document.Points{}, leniency: t.Leniency}
	c.Ignored = t.Leniency.Ignores(document.Path{declared.Name})
	c.form, c.HasForm = t.Forms[declared.Name]
	c.stated = c.HasForm
	if declared.Type == data.TypeTimestamp && c.Means == data.TypeTimestamp {
		c.form, c.HasForm, c.stated = form.Native, true, false
	}
	c.HasForm = c.HasForm || declared.Type == data.TypeAny
	return c
}

// IsOfItsType reports whether a value that has been read is NULL, or one of the declared type.
func (c *Column) IsOfItsType(v data.Value) bool {
	declared := c.Declared.Type
	switch {
	case v.Class == data.ClassNull || declared == data.TypeAny:
		return true
	case v.Class != declared.Class():
		return false
	case declared == data.TypeJSONB:
		_, isJSON := form.JSON(v)
		return isJSON
	case declared == data.TypeDecimal:
		_, err := v.Decimal()
		return err == nil
	}
	return declared != data.TypeBool || v.Int == 0 || v.Int == 1
}

// read returns a stored value as its declared type would have it.
func (c *Column) read(v data.Value) data.Value {
	if c.stated && !c.form.Fits(c.Declared.Type, v) {
		return data.Value{Class: data.ClassOther, Text: cmp.Or(v.Text, v.String())}
	}
	v = c.readInAnyForm(v)
	// A time that has more digits than the column's others is no less right for that.
	if c.HasForm && c.Declared.Type == data.TypeTimestamp && c.form != form.Native && v.Class == data.ClassInt {
		return c.form.Read(data.TypeTimestamp, c.form.Write(data.TypeTimestamp, v))
	}
	return v
}

func (c *Column) readInAnyForm(v data.Value) data.Value {
	// Until a column's form is known, its first number gives the unit of its times. If all the rows
	// then match, nothing more need be worked out.
	if c.Declared.Type == data.TypeTimestamp && c.form == (form.Form{}) {
		c.form = form.Guess(v)
	}
	if c.Declared.Type == data.TypeText && v.Class == data.ClassInt {
		v = c.spell(v)
	}
	return c.form.Read(c.Declared.Type, v)
}

// spell writes out the time or the boolean that the database gave as a number.
func (c *Column) spell(v data.Value) data.Value {
	t, isTime := v.Time()
	switch {
	case c.Means == data.TypeBool:
		return data.Text(strconv.FormatBool(v.Int == 1))
	case c.Means != data.TypeTimestamp || !isTime:
		return v
	case c.Type == "date":
		return data.Text(t.Format(time.DateOnly))
	}
	return data.Text(t.Format(time.RFC3339Nano))
}

// Written returns an expected value in the column's form. A document keeps the text of all that is right
// or ignored in the stored one.
func (c *Column) Written(expected, stored data.Value) data.Value {
	if c.Declared.Type == data.TypeJSONB && expected.Class != data.ClassNull {
		expected.Text = c.leniency.Mend(c.Declared.Name, stored.Text, expected.Text, c.points)
	}
	return c.form.Write(c.Declared.Type, expected)
}

// UnknownForm says that the column's form cannot be told, and how to state it.
func (c *Column) UnknownForm() string {
	return "the rows do not show the form of column " + c.Declared.Name + "; state it in the table's forms, as " + form.Choices(c.Declared.Type)
}
