package worker

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/history"
)

// Record is a record of the log, with its data and its other columns. Means has what each value stands
// for, where its class does not show that.
type Record struct {
	history.Header
	Names  []string
	Values []data.Value
	Means  []data.Type
}

// dataColumn holds JSON, whatever its type.
const dataColumn = "data"

// encoder writes records as lines of JSON.
type encoder struct {
	line, text []byte // these are used again for each
}

// forALine also escapes the two characters that some readers take for the end of a line. Text is known
// to be UTF-8, so all that its last option allows is the escape of half a surrogate pair.
var forALine = json.JoinOptions(jsontext.EscapeForJS(true), jsontext.PreserveRawStrings(true),
	jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// encode returns a line that is valid until the next call.
func (e *encoder) encode(r Record) ([]byte, error) {
	e.line = strconv.AppendInt(append(e.line[:0], `{"seq":`...), r.Seq, 10)
	if err := e.addMember("kind", data.Text(r.Kind), ""); err != nil {
		return nil, err
	}
	var at data.Value
	if !r.At.IsZero() {
		at = data.Int(r.At.UnixMicro())
	}
	_ = e.addMember("time", at, data.TypeTimestamp) // Any time can be written, and so can NULL.
	if !slices.Contains(r.Names, dataColumn) {
		_ = e.addMember(dataColumn, data.Value{}, "")
	}
	for i, name := range r.Names {
		means := r.Means[i]
		if name == dataColumn {
			means = data.TypeJSON
		}
		if err := e.addMember(name, r.Values[i], means); err != nil {
			return nil, err
		}
	}
	e.line = append(e.line, "}\n"...)
	return e.line, nil
}

// addMember takes a name that needs no escape.
func (e *encoder) addMember(name string, v data.Value, means data.Type) error {
	e.line = append(append(append(e.line, `,"`...), name...), `":`...)
	if err := e.addValue(v, means); err != nil {
		return fmt.Errorf("its %s cannot be sent to the worker: %w", name, err)
	}
	return nil
}

func (e *encoder) addValue(v data.Value, means data.Type) error {
	isText := v.Class == data.ClassText || v.Class == data.ClassBlob
	switch {
	case v.Class == data.ClassNull:
		e.line = append(e.line, "null"...)
	case means == data.TypeJSON && isText:
		return e.addJSON(strings.TrimPrefix(v.Text, "\ufeff"))
	case means == data.TypeBool:
		e.line = strconv.AppendBool(e.line, v.Int != 0)
	case means == data.TypeTimestamp && v.Class == data.ClassInt:
		e.line = append(time.UnixMicro(v.Int).UTC().AppendFormat(append(e.line, '"'), time.RFC3339Nano), '"')
	case v.Class == data.ClassInt:
		e.line = strconv.AppendInt(e.line, v.Int, 10)
	case v.Class == data.ClassReal:
		return e.addJSON(v.String())
	case means == data.TypeDecimal:
		return e.addJSON(v.Text)
	case v.Class == data.ClassBlob:
		return e.addString(base64.StdEncoding.EncodeToString([]byte(v.Text)))
	default:
		return e.addString(v.Text)
	}
	return nil
}

var errNotUTF8 = errors.New("it is not UTF-8")

func (e *encoder) addJSON(text string) (err error) {
	if !utf8.ValidString(text) {
		return errNotUTF8
	}
	e.text = append(e.text[:0], text...)
	e.line, err = jsontext.AppendFormat(e.line, e.text, forALine)
	if err != nil {
		return fmt.Errorf("it is not JSON: %w", err)
	}
	return nil
}

var lineSeparators = strings.NewReplacer("\u2028", `\u2028`, "\u2029", `\u2029`)

func (e *encoder) addString(text string) (err error) {
	start := len(e.line)
	e.line, err = jsontext.AppendQuote(e.line, text)
	if err != nil {
		return errNotUTF8
	}
	if strings.Contains(text, "\u2028") || strings.Contains(text, "\u2029") {
		e.line = append(e.line[:start], lineSeparators.Replace(string(e.line[start:]))...)
	}
	return nil
}
