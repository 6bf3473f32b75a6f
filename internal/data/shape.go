package data

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Type is the declared type of a column.
type Type string

// The column types. Bool and Time are stored as integers, and JSON as text.
const (
	TypeInt  Type = "integer"
	TypeReal Type = "real"
	TypeBool Type = "boolean"
	TypeText Type = "text"
	TypeBlob Type = "blob"
	TypeTime Type = "time"
	TypeJSON Type = "json"
)

// These are PostgreSQL's own types there. Elsewhere, and in packed rows, a timestamp is as
// a Time, and the rest are text in the one form that Canonical gives.
const (
	TypeDecimal   Type = "decimal"
	TypeUUID      Type = "uuid"
	TypeTimestamp Type = "timestamp"
	TypeJSONB     Type = "jsonb"
)

// TypeAny is the type of another program's column whose values are compared just as they are stored.
const TypeAny Type = "any"

// Types lists the column types, the plainest first.
var Types = []Type{TypeInt, TypeReal, TypeText, TypeBlob, TypeBool, TypeTime, TypeJSON, TypeDecimal, TypeUUID, TypeTimestamp, TypeJSONB}

// Class returns the storage class of the type's values.
func (t Type) Class() Class {
	switch t {
	case TypeReal:
		return ClassReal
	case TypeText, TypeJSON, TypeDecimal, TypeUUID, TypeJSONB:
		return ClassText
	case TypeBlob:
		return ClassBlob
	default:
		return ClassInt
	}
}

// MayBeLong reports whether the type's values can have any length.
func (t Type) MayBeLong() bool {
	return t == TypeText || t == TypeBlob || t == TypeJSON || t == TypeJSONB
}

// Column is one column of a Shape. Its JSON form is part of the stored format.
type Column struct {
	Name     string `json:"name"`
	Type     Type   `json:"type"`
	Nullable bool   `json:"nullable,omitempty"`
	// Default is what rows older than the column read as: a number for numeric
	// types, otherwise the text itself.
	Default *string `json:"default,omitempty"`
	// Leaves lists the paths and types inside a JSON column, sorted.
	Leaves []string `json:"leaves,omitempty"`

	// Traits is what its declaration says beyond all that. No signature holds them.
	Traits []Trait `json:"-"`
	// Unordered says that the stored values do not sort as the values that they stand for.
	Unordered bool `json:"-"`
	// Marshalled says that its values are the text which their type makes of itself.
	Marshalled bool `json:"-"`
	// Foreign says that another program writes it, and so in no canonical form.
	Foreign bool `json:"-"`
}

// Parameter returns one of the column's values, ready to be a statement's parameter.
func (c *Column) Parameter(v Value) Value {
	if c.Type == TypeTimestamp && v.Class == ClassInt {
		v.Class = ClassTimestamp
	}
	return v
}

// Trait is something that decides which stored values a declaration can read. Its JSON
// form is part of the stored format.
type Trait struct {
	Path string `json:"path"` // within the column, which is $
	// Form is a way of writing a value other than the usual one, such as a number in quotes.
	Form string `json:"form,omitempty"`
	// Range is a type that reads only some of the stored values: a narrow number, or one
	// that unmarshals itself.
	Range string `json:"range,omitempty"`
}

// Shape describes a table. Its JSON form is part of the stored format.
type Shape struct {
	Name    string     `json:"name"`
	Columns []Column   `json:"columns"` // key columns first
	Keys    int        `json:"keys"`
	Indexes [][]string `json:"indexes,omitempty"`
	// For is the table that a staging table will replace.
	For *Shape `json:"-"`
}

// Named returns a copy of s under another name.
func (s *Shape) Named(name string) *Shape {
	renamed := *s
	renamed.Name = name
	return &renamed
}

// Staged returns the shape of a table that is loaded in place of s.
func (s *Shape) Staged(name string) *Shape {
	staged := s.Named(name)
	staged.For = s
	return staged
}

// Index returns the place of the named column, or -1.
func (s *Shape) Index(name string) int {
	return slices.IndexFunc(s.Columns, func(c Column) bool { return c.Name == name })
}

// Names returns the names of the columns.
func (s *Shape) Names() []string {
	names := make([]string, len(s.Columns))
	for i, c := range s.Columns {
		names[i] = c.Name
	}
	return names
}

// KeyNames returns the names of the key columns.
func (s *Shape) KeyNames() []string { return s.Names()[:s.Keys] }

// EndingWithKey returns some columns, followed by the key columns that are not among them.
func (s *Shape) EndingWithKey(columns []string) []string {
	rest := slices.DeleteFunc(s.KeyNames(), func(key string) bool { return slices.Contains(columns, key) })
	return slices.Concat(columns, rest)
}

// CompareKeys orders two packed keys by their values. That is by their bytes, but for decimals.
func (s *Shape) CompareKeys(a, b string) int {
	if !slices.ContainsFunc(s.Columns[:s.Keys], func(c Column) bool { return c.Type == TypeDecimal }) {
		return strings.Compare(a, b)
	}
	for i := range s.Keys {
		x, y := Leading(a, 1), Leading(b, 1)
		if x != y && s.Columns[i].Type == TypeDecimal {
			return strings.Compare(DecimalOrder(UnpackAll(x)[0].Text), DecimalOrder(UnpackAll(y)[0].Text))
		}
		if x != y {
			return strings.Compare(x, y)
		}
		a, b = a[len(x):], b[len(y):]
	}
	return 0
}

// Describe renders the leading columns of a packed row as name=value pairs.
func (s *Shape) Describe(packed string) string {
	var pairs []string
	for i, v := range UnpackAll(packed) {
		pairs = append(pairs, s.Columns[i].Name+"="+v.String())
	}
	return strings.Join(pairs, " ")
}

// Signature is the text by which a shape enters a stamp. Changing its form
// would make every stored projection stale.
func (s *Shape) Signature() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s keys=%d", s.Name, s.Keys)
	for _, c := range s.Columns {
		fmt.Fprintf(&b, "\n %s %s nullable=%t %s", c.Name, c.Type, c.Nullable, strings.Join(c.Leaves, ","))
		if c.Default != nil {
			b.WriteString(" default=" + *c.Default)
		}
	}
	for _, index := range s.Indexes {
		b.WriteString("\n index " + strings.Join(index, ","))
	}
	return b.String()
}

// MaxName is PostgreSQL's limit on an identifier, which holds everywhere.
const MaxName = 63

var lowerName = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)

// CheckTableName refuses a name that some database could not hold exactly, or
// that belongs to the engine or to a database.
func CheckTableName(name string) error {
	if !lowerName.MatchString(name) {
		return fmt.Errorf("the name %q must be lower-case letters, digits and underscores, with no digit first", name)
	}
	if len(name) > MaxName {
		return fmt.Errorf("the name %q is over %d bytes; shorten it", name, MaxName)
	}
	for _, prefix := range []string{"refold_", "sqlite_", "pg_"} {
		if strings.HasPrefix(name, prefix) {
			return fmt.Errorf("the name %q starts with %s, which is reserved", name, prefix)
		}
	}
	return nil
}

// CheckLabel refuses a name for a kind or a projection that could not be shown,
// or given in a flag.
func CheckLabel(name string) error {
	if name == "" || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return errors.New("the name must be printable text, and not empty")
	}
	return nil
}
