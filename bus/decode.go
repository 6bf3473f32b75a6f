package bus

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// fields lists what each kind's JSON form may hold, beside the header and from.
var fields = map[string]struct{ required, optional []string }{
	"message": {[]string{"to", "text"}, []string{"id", "type", "recipients", "mentions", "answers", "key"}},
	"join":    {[]string{"to"}, nil},
	"leave":   {[]string{"to"}, nil},
	"read":    {[]string{"through"}, nil},
	"claim":   {[]string{"resources"}, []string{"operation", "until", "expired", "force"}},
	"release": {[]string{"resources"}, []string{"claim", "force"}},
}

var everyKind = []string{"seq", "kind", "ts", "from"}

// UnmarshalJSON reads a record in any form that an import takes. It applies no rules.
func (r *Record) UnmarshalJSON(object []byte) error {
	*r = Record{}
	return new(decoder).decode(object, r)
}

// decoder reads one record after another. After its first error, reads return zero.
type decoder struct {
	json  jsontext.Decoder
	input bytes.Buffer
	given []string
	field string
	err   error
}

func (d *decoder) decode(object []byte, r *Record) error {
	d.input = *bytes.NewBuffer(object)
	d.json.Reset(&d.input)
	d.given, d.field, d.err, r.Kind = d.given[:0], "", nil, "message"
	d.token('{', "an object")
	for d.err == nil && d.json.PeekKind() != '}' {
		d.field = ""
		d.field = d.text()
		if d.json.PeekKind() == 'n' && d.known() {
			d.token('n', "null")
		} else if d.err == nil {
			d.given = append(d.given, d.field)
			d.value(r)
		}
	}
	if d.err != nil {
		return d.err
	}
	own := fields[r.Kind]
	for _, name := range d.given {
		if !slices.Contains(everyKind, name) && !slices.Contains(own.required, name) && !slices.Contains(own.optional, name) {
			return invalid(name, "a %s has no such field", r.Kind)
		}
	}
	for _, name := range own.required {
		if !slices.Contains(d.given, name) {
			return invalid(name, "a %s needs this field", r.Kind)
		}
	}
	return nil
}

func (d *decoder) known() bool {
	for _, own := range fields {
		if slices.Contains(own.required, d.field) || slices.Contains(own.optional, d.field) {
			return true
		}
	}
	return slices.Contains(everyKind, d.field)
}

func (d *decoder) value(r *Record) {
	switch d.field {
	case "seq":
		r.Seq = d.seq()
	case "kind":
		if kind, err := kindNamed(d.text()); err == nil {
			r.Kind = kind.Name()
		} else if d.err == nil {
			d.err = err
		}
	case "ts":
		r.At = d.time()
	case "from":
		r.From = d.text()
	case "to":
		r.To = d.text()
	case "id":
		r.ID = d.text()
	case "type":
		r.Type = Type(d.text())
	case "text":
		r.Text = d.text()
	case "recipients":
		r.Recipients = list(d, d.text)
	case "mentions":
		r.Mentions = list(d, d.text)
	case "answers":
		r.Answers = list(d, d.seq)
	case "key":
		r.Key = d.text()
	case "through":
		r.Through = d.integer()
	case "resources":
		r.Resources = list(d, d.text)
	case "operation":
		r.Operation = d.text()
	case "until":
		r.Until = d.time()
	case "expired":
		r.Expired = list(d, d.text)
	case "claim":
		r.Claim = d.seq()
	case "force":
		if r.Force = d.json.PeekKind() == 't'; r.Force {
			d.token('t', "true")
		} else {
			d.token('f', "true or false")
		}
	default:
		d.field = strings.Trim(strconv.Quote(d.field[:min(len(d.field), maxName)]), `"`)
		d.fail("the field is unknown; remove it, or correct its name")
	}
}

func (d *decoder) fail(format string, args ...any) {
	if d.err == nil {
		d.err = invalid(d.field, format, args...)
	}
}

// token reads a token of one kind, and returns its text.
func (d *decoder) token(kind jsontext.Kind, want string) string {
	if d.err != nil {
		return ""
	}
	t, err := d.json.ReadToken()
	syntax, _ := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF):
		d.fail("the record ends too soon; the file may be cut short")
	case errors.Is(err, jsontext.ErrDuplicateName):
		d.field = syntax.JSONPointer.LastToken()
		d.fail("the field is given twice")
	case syntax != nil:
		d.fail("bad JSON at byte %d of the record: %v", syntax.ByteOffset+1, syntax.Err)
	case err != nil:
		d.fail("%v", err)
	case t.Kind() != kind:
		d.fail("found %.40q where %s belongs", t.String(), want)
	default:
		return t.String()
	}
	return ""
}

func (d *decoder) text() string { return d.token('"', "a string") }

func list[T any](d *decoder, item func() T) []T {
	items := make([]T, 0, 8)
	for d.token('[', "a list"); d.err == nil && d.json.PeekKind() != ']'; {
		items = append(items, item())
	}
	d.token(']', "the list's end")
	return items
}

// integer also takes 7.0, as data frames write it.
func (d *decoder) integer() int64 {
	text := d.token('0', "a whole number")
	whole, fraction, _ := strings.Cut(text, ".")
	n, err := strconv.ParseInt(whole, 10, 64)
	if err != nil || strings.Trim(fraction, "0") != "" {
		d.fail("%.40s is not a whole number that fits in 64 bits", text)
	}
	return n
}

func (d *decoder) seq() int64 {
	n := d.integer()
	if n < 1 {
		d.fail("%d is not a seq, which starts at 1", n)
	}
	return n
}

func (d *decoder) time() time.Time {
	kind := jsontext.Kind('"')
	if d.json.PeekKind() == '0' {
		kind = '0'
	}
	t, err := parseTime(d.token(kind, "a time"))
	if err != nil {
		d.fail("%v", err)
	}
	return t
}
