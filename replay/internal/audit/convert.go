package audit

import (
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/timetext"
)

// convert returns a stored value as a column of the declared type would hold it. One that has no
// such form comes back as it is, and so differs from any that is expected. means is what the database
// says that the value stands for.
func convert(v data.Value, declared, means data.Type) data.Value {
	if v.Class == data.ClassNull {
		return v
	}
	if declared == data.TypeBlob && v.Class == data.ClassText {
		return data.Blob(v.Text)
	}
	if declared != data.TypeBlob && v.Class == data.ClassBlob && utf8.ValidString(v.Text) {
		v = data.Text(v.Text)
	}
	if converted, ok := converters[declared](v, means); ok {
		return converted
	}
	return v
}

var converters = map[data.Type]func(v data.Value, means data.Type) (data.Value, bool){
	data.TypeInt:       toInt,
	data.TypeReal:      toReal,
	data.TypeBool:      toBool,
	data.TypeText:      toText,
	data.TypeBlob:      func(v data.Value, _ data.Type) (data.Value, bool) { return v, true },
	data.TypeDecimal:   toDecimal,
	data.TypeTimestamp: toTime,
	data.TypeJSONB:     toJSON,
}

func toDecimal(v data.Value, _ data.Type) (data.Value, bool) {
	decimal, err := v.Decimal()
	return data.Text(decimal), err == nil
}

func toInt(v data.Value, _ data.Type) (data.Value, bool) {
	if v.Class == data.ClassInt {
		return v, true
	}
	decimal, _ := v.Decimal()
	n, err := strconv.ParseInt(decimal, 10, 64)
	return data.Int(n), err == nil
}

func toReal(v data.Value, _ data.Type) (data.Value, bool) {
	x := v.Float()
	if v.Class != data.ClassReal {
		decimal, _ := v.Decimal()
		var err error
		x, err = strconv.ParseFloat(decimal, 64)
		if err != nil {
			return v, false
		}
	}
	if x == 0 {
		x = 0 // That drops its sign.
	}
	return data.Real(x), true
}

func toBool(v data.Value, means data.Type) (data.Value, bool) {
	if b, err := strconv.ParseBool(v.Text); err == nil {
		return data.Bool(b), true
	}
	return toInt(v, means)
}

func toText(v data.Value, means data.Type) (data.Value, bool) {
	if t, isTime := v.Time(); isTime && means == data.TypeTimestamp {
		return data.Text(t.Format(time.RFC3339Nano)), true
	}
	if means == data.TypeBool {
		return data.Text(strconv.FormatBool(v.Int == 1)), true
	}
	return data.Text(v.String()), v.Class == data.ClassInt || v.Class == data.ClassReal
}

func toJSON(v data.Value, _ data.Type) (data.Value, bool) {
	if v.Class == data.ClassInt || v.Class == data.ClassReal { // SQLite keeps a JSON number as one.
		v = data.Text(v.String())
	}
	text, err := data.CanonicalJSON(v.Text)
	return data.Text(text), err == nil && strings.TrimSpace(v.Text) != ""
}

func toTime(v data.Value, means data.Type) (data.Value, bool) {
	switch {
	case means == data.TypeTimestamp:
		return v, true
	case v.Class == data.ClassInt && data.NanosInUnit(v) == 1:
		return data.Int(v.Int / 1000), true
	case v.Class == data.ClassInt:
		return data.Int(v.Int * (data.NanosInUnit(v) / 1000)), true
	case v.Class == data.ClassReal:
		return data.Int(int64(math.Round(v.Float() * float64(data.NanosInUnit(v)) / 1000))), true
	}
	t, ok := timetext.Stored(v.Text)
	return data.Int(t.UnixMicro()), ok
}
