package data

import (
	"encoding/json"
	"math"
	"strconv"
	"time"
)

// asTime returns the time that a value of the column stands for, if it does.
func (c *Column) asTime(v Value) (string, bool) {
	t, valid := v.Time()
	if !valid || c.Type != TypeTime && c.Type != TypeTimestamp {
		return "", false
	}
	return t.Format(time.RFC3339Nano), true
}

func (c *Column) isBool(v Value) bool {
	return c.Type == TypeBool && v.Class == ClassInt && v.Int&^1 == 0
}

// Show renders a value of the column for a person, as Value.String does but for times and booleans.
func (c *Column) Show(v Value) string {
	if t, isTime := c.asTime(v); isTime {
		return t
	}
	if c.isBool(v) {
		return strconv.FormatBool(v.Int == 1)
	}
	return v.String()
}

// JSON renders a value of the column as JSON.
func (c *Column) JSON(v Value) json.RawMessage {
	holdsJSON := c.Type == TypeJSON || c.Type == TypeJSONB
	if t, isTime := c.asTime(v); isTime {
		v = Text(t)
	}
	switch {
	case c.isBool(v):
		return []byte(c.Show(v))
	case holdsJSON && json.Valid([]byte(v.Text)):
		return []byte(v.Text)
	case v.Class == ClassReal && (math.IsInf(v.Float(), 0) || math.IsNaN(v.Float())):
		v = Text(v.String())
	}
	text, _ := json.Marshal(v.Driver()) // Nothing is left that JSON cannot hold.
	return text
}

// NanosInUnit tells by its size whether a time since 1970 counts seconds, or thousandths, millionths
// or billionths of them. That is right for every time from 1974 to 5000.
func NanosInUnit(v Value) int64 {
	size := math.Abs(float64(v.Int))
	if v.Class == ClassReal {
		size = math.Abs(v.Float())
	}
	unit := int64(1e9)
	for ; size >= 1e11 && unit > 1; size /= 1000 {
		unit /= 1000
	}
	return unit
}
