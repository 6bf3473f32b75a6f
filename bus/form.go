package bus

import (
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/refold/refold/capability"
)

// recordForm is a record as a file has it. A field that is left out, or null, is nil.
type recordForm struct {
	Seq        *seqForm       `json:"seq"`
	Kind       *string        `json:"kind"`
	At         *timeForm      `json:"ts"`
	From       *string        `json:"from"`
	To         *string        `json:"to"`
	ID         *string        `json:"id"`
	Type       *Type          `json:"type"`
	Text       *string        `json:"text"`
	Recipients *agentsForm    `json:"recipients"`
	Mentions   *agentsForm    `json:"mentions"`
	Answers    *seqsForm      `json:"answers"`
	Key        *string        `json:"key"`
	Through    *integerForm   `json:"through"`
	Resources  *resourcesForm `json:"resources"`
	Operation  *string        `json:"operation"`
	Until      *timeForm      `json:"until"`
	Expired    *resourcesForm `json:"expired"`
	Claim      *seqForm       `json:"claim"`
	Force      *bool          `json:"force"`
}

// fieldsOfKind lists what each kind's form may hold, beside the header and from.
var fieldsOfKind = map[string]struct{ required, optional []string }{
	"message": {[]string{"to", "text"}, []string{"id", "type", "recipients", "mentions", "answers", "key"}},
	"join":    {[]string{"to"}, nil},
	"leave":   {[]string{"to"}, nil},
	"read":    {[]string{"through"}, nil},
	"claim":   {[]string{"resources"}, []string{"operation", "until", "expired", "force"}},
	"release": {[]string{"resources"}, []string{"claim", "force"}},
}

// record checks that the form has the fields of its kind, and converts it.
func (f *recordForm) record() (Record, error) {
	kind := messageKind
	if f.Kind != nil {
		named, err := kindNamed(*f.Kind)
		if err != nil {
			return Record{}, err
		}
		kind = named
	}
	r := Record{
		Seq:        int64(orZero(f.Seq)),
		Kind:       kind.Name(),
		At:         time.Time(orZero(f.At)),
		From:       orZero(f.From),
		To:         orZero(f.To),
		ID:         orZero(f.ID),
		Type:       orZero(f.Type),
		Text:       orZero(f.Text),
		Recipients: orZero(f.Recipients),
		Mentions:   orZero(f.Mentions),
		Answers:    orZero(f.Answers),
		Key:        orZero(f.Key),
		Through:    int64(orZero(f.Through)),
		Resources:  orZero(f.Resources),
		Force:      orZero(f.Force),
		Operation:  orZero(f.Operation),
		Until:      time.Time(orZero(f.Until)),
		Expired:    orZero(f.Expired),
		Claim:      int64(orZero(f.Claim)),
	}
	return r, f.checkFields(r.Kind)
}

func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

func (f *recordForm) checkFields(kind string) error {
	fields := [...]struct {
		name  string
		given bool
	}{
		{"to", f.To != nil}, {"id", f.ID != nil}, {"type", f.Type != nil}, {"text", f.Text != nil},
		{"recipients", f.Recipients != nil}, {"mentions", f.Mentions != nil}, {"answers", f.Answers != nil}, {"key", f.Key != nil},
		{"through", f.Through != nil}, {"resources", f.Resources != nil}, {"operation", f.Operation != nil},
		{"until", f.Until != nil}, {"expired", f.Expired != nil}, {"claim", f.Claim != nil}, {"force", f.Force != nil},
	}
	own := fieldsOfKind[kind]
	for _, field := range fields {
		if field.given && !slices.Contains(own.required, field.name) && !slices.Contains(own.optional, field.name) {
			return invalid(field.name, "a %s has no such field", kind)
		}
	}
	for _, field := range fields {
		if !field.given && slices.Contains(own.required, field.name) {
			return invalid(field.name, "a %s needs this field", kind)
		}
	}
	return nil
}

func misplaced(found jsontext.Token, wanted string) error {
	return fmt.Errorf("found %.40q where %s belongs", found.String(), wanted)
}

// integerForm also takes 7.0 and 7e0, as data frames write it.
type integerForm int64

func (n *integerForm) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	token, err := d.ReadToken()
	if err != nil {
		return err
	}
	if token.Kind() != '0' {
		return misplaced(token, "a whole number")
	}
	parsed, whole := parseWholeNumber(token.String())
	if !whole {
		return fmt.Errorf("%.40s is not a whole number that fits in 64 bits", token)
	}
	*n = integerForm(parsed)
	return nil
}

func parseWholeNumber(text string) (int64, bool) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n, true
	}
	// The check of its size as a float keeps a vast exponent from being expanded.
	if size, err := strconv.ParseFloat(text, 64); err != nil || math.Abs(size) < 1 {
		return 0, strings.Trim(text, "-0.") == ""
	}
	exact, ok := new(big.Rat).SetString(text)
	if !ok || !exact.IsInt() || !exact.Num().IsInt64() {
		return 0, false
	}
	return exact.Num().Int64(), true
}

type seqForm int64

func (s *seqForm) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if err := (*integerForm)(s).UnmarshalJSONFrom(d); err != nil {
		return err
	}
	if *s < 1 {
		return fmt.Errorf("%d is not a seq, which starts at 1", *s)
	}
	return nil
}

// timeForm is text or a number, as capability.ParseTime reads them.
type timeForm time.Time

func (t *timeForm) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	token, err := d.ReadToken()
	if err != nil {
		return err
	}
	if kind := token.Kind(); kind != '"' && kind != '0' {
		return misplaced(token, "a time")
	}
	parsed, err := capability.ParseTime(token.String())
	*t = timeForm(parsed)
	return err
}
