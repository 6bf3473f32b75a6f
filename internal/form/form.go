// Package form converts between a declared value and the form in which another program stores it,
// such as a time as milliseconds, or a boolean as t and f.
package form

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/refold/refold/internal/data"
)

// Form is one way to store the values of a declared type. The zero Form is refold's own, which
// has no way to store a time.
type Form struct {
	clock
	yes, no string // the words for a boolean
	places  int    // the fewest digits after a decimal's point
	// class, unless it is NULL's, is what a value is stored as: text, a blob or a real.
	class data.Class
}

// As returns the form that stores each value in a class.
func As(class data.Class) Form { return Form{class: class} }

// usualWords are the spellings of true and false that need not be stated.
var usualWords = [][2]string{
	{"t", "f"}, {"T", "F"}, {"true", "false"}, {"True", "False"}, {"TRUE", "FALSE"},
	{"y", "n"}, {"Y", "N"}, {"yes", "no"}, {"Yes", "No"}, {"YES", "NO"}, {"1", "0"},
}

// wordsOf returns the form of the usual words that include one.
func wordsOf(word string) Form {
	i := slices.IndexFunc(usualWords, func(pair [2]string) bool { return slices.Contains(pair[:], word) })
	if i < 0 {
		return Form{}
	}
	return Form{yes: usualWords[i][0], no: usualWords[i][1]}
}

// Write returns a value of a declared type as it is stored.
func (f Form) Write(declared data.Type, v data.Value) data.Value {
	switch {
	case v.Class == data.ClassNull:
		return v
	case declared == data.TypeTimestamp:
		v = f.writeTime(v.Int)
	case f.yes != "" && v.Int == 1:
		v = data.Text(f.yes)
	case f.yes != "":
		v = data.Text(f.no)
	case f.places > 0:
		whole, fraction, _ := strings.Cut(v.Text, ".")
		v = data.Text(whole + "." + fraction + strings.Repeat("0", max(0, f.places-len(fraction))))
	}
	return inClass(f.class, v)
}

func inClass(class data.Class, v data.Value) data.Value {
	switch {
	case class == data.ClassReal:
		x, _ := toReal(v)
		return x
	case class == data.ClassBlob:
		return data.Blob(textOf(v))
	case class == data.ClassText && utf8.ValidString(v.Text):
		return data.Text(textOf(v))
	}
	return v
}

func isNumber(v data.Value) bool { return v.Class == data.ClassInt || v.Class == data.ClassReal }

func textOf(v data.Value) string {
	if decimal, err := v.Decimal(); isNumber(v) && err == nil {
		return decimal
	}
	return v.Text
}

// Read returns a stored value as a column of the declared type would hold it. It goes by value, and
// needs the form only for a time's unit and for unusual words. A value that it cannot read comes
// back in a class that differs from any that is expected.
func (f Form) Read(declared data.Type, v data.Value) data.Value {
	if v.Class == data.ClassNull || declared == data.TypeAny {
		return v
	}
	if declared == data.TypeBlob && v.Class == data.ClassText {
		return data.Blob(v.Text)
	}
	if declared != data.TypeBlob && v.Class == data.ClassBlob && utf8.ValidString(v.Text) {
		v = data.Text(v.Text)
	}
	if converted, ok := f.convert(declared, v); ok {
		return converted
	}
	return v
}

func (f Form) convert(declared data.Type, v data.Value) (data.Value, bool) {
	switch declared {
	case data.TypeInt:
		return toInt(v)
	case data.TypeReal:
		return toReal(v)
	case data.TypeBool:
		return f.toBool(v)
	case data.TypeText:
		return data.Text(v.String()), isNumber(v)
	case data.TypeDecimal:
		decimal, err := v.Decimal()
		return data.Text(decimal), err == nil
	case data.TypeTimestamp:
		return f.readTime(v), true
	case data.TypeJSONB:
		return JSON(v)
	}
	return v, true
}

func toInt(v data.Value) (data.Value, bool) {
	if v.Class == data.ClassInt {
		return v, true
	}
	decimal, _ := v.Decimal()
	n, err := strconv.ParseInt(decimal, 10, 64)
	return data.Int(n), err == nil
}

func toReal(v data.Value) (data.Value, bool) {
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
	return data.Real(x), !math.IsNaN(x)
}

func (f Form) toBool(v data.Value) (data.Value, bool) {
	word := textOf(v)
	if word != f.yes && word != f.no || f.yes == "" {
		f = wordsOf(word)
	}
	if f.yes == "" {
		return toInt(v)
	}
	return data.Bool(word == f.yes), true
}

// JSON returns a stored document in canonical form, and false if it is none.
func JSON(v data.Value) (data.Value, bool) {
	if isNumber(v) { // SQLite keeps a JSON number as one.
		v = data.Text(v.String())
	}
	text, err := data.CanonicalJSON(v.Text)
	if err != nil && utf8.ValidString(v.Text) { // It may escape half a surrogate pair, which a handler reads as U+FFFD.
		mended := jsontext.Value(v.Text)
		_ = mended.Format(jsontext.AllowInvalidUTF8(true)) // If that fails, so does the next step.
		text, err = data.CanonicalJSON(string(mended))
	}
	return data.Text(text), err == nil && strings.TrimSpace(v.Text) != ""
}

// Fits reports whether a stored value looks as one in this form would, be it right or wrong.
func (f Form) Fits(declared data.Type, v data.Value) bool {
	switch {
	case v.Class == data.ClassNull:
		return true
	case f.layout != "":
		return slices.ContainsFunc(suggestLayouts(v.Text), func(other Form) bool { return other.InUTC() == f.InUTC() })
	case declared == data.TypeTimestamp:
		_, isCount := f.readCount(v)
		return isCount
	case declared == data.TypeBool && f.yes != "":
		return textOf(v) == f.yes || textOf(v) == f.no
	case declared == data.TypeBool:
		return textOf(v) == "1" || textOf(v) == "0"
	}
	return (v.Class == data.ClassBlob) == (f.class == data.ClassBlob || f.class == data.ClassNull && declared == data.TypeBlob)
}

// Suggest returns the forms that could have made a stored value, the likeliest first.
func Suggest(declared data.Type, v data.Value) []Form {
	switch {
	case v.Class == data.ClassNull:
		return nil
	case declared == data.TypeTimestamp:
		return suggestTimes(v)
	case declared == data.TypeBool && v.Class == data.ClassText:
		return []Form{wordsOf(v.Text)}
	case declared == data.TypeDecimal && isNumber(v):
		return []Form{As(data.ClassReal)}
	case declared == data.TypeDecimal:
		return suggestPlaces(v.Text)
	case v.Class == declared.Class() || isNumber(v):
		return []Form{{}}
	}
	return []Form{As(v.Class)}
}

// suggestPlaces gives both readings of 12.34, which need not have been padded as 12.30 was.
func suggestPlaces(decimal string) []Form {
	_, fraction, _ := strings.Cut(decimal, ".")
	padded := Form{places: len(fraction)}
	if fraction == "" || strings.HasSuffix(fraction, "0") {
		return []Form{padded}
	}
	return []Form{{}, padded}
}
