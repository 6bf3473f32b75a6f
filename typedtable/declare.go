package typedtable

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/table"
)

// field is one column and the struct field that holds it.
type field struct {
	data.Column
	accessor
	goName       string
	goType       reflect.Type
	offset       uintptr
	key, indexed bool
}

var columnName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// declare plans a table, doing all its reflection once.
func declare(name string, key, row reflect.Type, indexes []Index) (*codec, error) {
	if err := data.CheckTableName(name); err != nil {
		return nil, err
	}
	all, err := planStruct(row, 0, isForeign(row))
	if err != nil {
		return nil, err
	}
	c := &codec{shape: &data.Shape{Name: name}, rowType: row}
	for _, f := range all {
		if i := slices.IndexFunc(c.fields, func(g field) bool { return strings.EqualFold(g.Name, f.Name) }); i >= 0 {
			return nil, fmt.Errorf("field %s: column %s is already field %s", f.goName, f.Name, c.fields[i].goName)
		}
		place := len(c.fields)
		if f.key {
			place = c.shape.Keys
			c.shape.Keys++
		}
		c.fields = slices.Insert(c.fields, place, f)
		c.shape.Columns = slices.Insert(c.shape.Columns, place, f.Column)
		if f.indexed {
			c.shape.Indexes = append(c.shape.Indexes, []string{f.Name})
		}
	}
	if c.shape.Keys == 0 {
		return nil, fmt.Errorf(`%s has no key; tag a field db:"name,key"`, row)
	}
	c.key, err = planPrefix(key, c.fields[:c.shape.Keys])
	if err != nil {
		return nil, err
	}
	if len(c.key) != c.shape.Keys {
		return nil, fmt.Errorf("key type %s lacks key field %s", key, c.fields[len(c.key)].goName)
	}
	for _, index := range indexes {
		c.shape.Indexes = append(c.shape.Indexes, slices.Clone(index))
	}
	return c, c.planIndexes()
}

func isForeign(row reflect.Type) bool {
	return row.Kind() == reflect.Struct && row.NumField() > 0 && row.Field(0).Type == reflect.TypeFor[table.Foreign]()
}

func planStruct(t reflect.Type, base uintptr, foreign bool) ([]field, error) {
	if t.Kind() != reflect.Struct {
		return nil, fmt.Errorf("%s is not a struct", t)
	}
	var fields []field
	for sf := range t.Fields() {
		tag, tagged := sf.Tag.Lookup("db")
		switch {
		case tag == "-":
		case tag == ",inline" || sf.Anonymous && !tagged:
			inner, err := planStruct(sf.Type, base+sf.Offset, foreign)
			if err != nil {
				return nil, err
			}
			fields = append(fields, inner...)
		default:
			f, err := planField(sf, tag, foreign)
			if err != nil {
				return nil, fmt.Errorf("field %s.%s: %w", t.Name(), sf.Name, err)
			}
			f.offset = base + sf.Offset
			fields = append(fields, f)
		}
	}
	return fields, nil
}

func planField(sf reflect.StructField, tag string, foreign bool) (f field, err error) {
	tag, fallback, defaulted := strings.Cut(tag, ",default=")
	options := strings.Split(tag, ",")
	name := options[0]
	how := storage{foreign: foreign}
	switch {
	case !sf.IsExported():
		return f, errors.New(`it is unexported; export it, or tag it db:"-"`)
	case name == "":
		return f, errors.New(`it names no column; tag it db:"name", or db:"-" to leave it out`)
	case !columnName.MatchString(name) || len(name) > data.MaxName:
		return f, fmt.Errorf("column %q must be at most %d letters, digits and underscores, with no digit first", name, data.MaxName)
	}
	for _, option := range options[1:] {
		switch option {
		case "key":
			f.key = true
		case "index":
			f.indexed = true
		case "json":
			how.asJSON = true
		case "text":
			how.asText = true
		case "decimal":
			how.asDecimal = true
		case "native":
			how.native = true
		default:
			return f, fmt.Errorf("unknown option %q; the options are key, index, json, text, decimal, native and default=", option)
		}
	}
	if how.asJSON && (how.asText || how.asDecimal) {
		return f, errors.New("json does not go with text or decimal; choose one")
	}
	f.Column, f.accessor, err = planType(sf.Type, how)
	if err != nil {
		return f, err
	}
	f.Name = name
	f.goName = sf.Name
	f.goType = sf.Type
	f.Foreign = foreign
	if f.key && (f.Nullable || f.Type == data.TypeJSON || f.Type == data.TypeJSONB) {
		return f, errors.New("a key cannot be nullable or JSON; tag a type such as a UUID or a decimal with text or decimal")
	}
	if defaulted {
		if err := f.planDefault(fallback); err != nil {
			return f, fmt.Errorf("default %q: %w", fallback, err)
		}
	}
	return f, nil
}

func (f *field) planDefault(text string) error {
	value := data.Text(text)
	switch f.Type {
	case data.TypeInt:
		n, err := strconv.ParseInt(text, 10, 64)
		value = data.Int(n)
		if err != nil {
			return errors.New("it is not an integer")
		}
	case data.TypeReal:
		x, err := strconv.ParseFloat(text, 64)
		value = data.Real(x)
		if err != nil || math.IsInf(x, 0) || math.IsNaN(x) {
			return errors.New("it is not a finite number")
		}
	case data.TypeBool:
		b, err := strconv.ParseBool(text)
		value = data.Bool(b)
		if err != nil {
			return errors.New("it is neither true nor false")
		}
	case data.TypeTime:
		t, err := time.Parse(time.RFC3339, text)
		value = data.Int(t.UnixMicro())
		if err != nil {
			return errors.New("it is not an RFC 3339 time")
		}
	case data.TypeBlob, data.TypeTimestamp:
		return errors.New("bytes and native times take no default; make the field a pointer")
	}
	if value.Class != data.ClassText {
		text = value.String()
	}
	f.Default = &text
	sample := reflect.New(f.goType).UnsafePointer()
	err := f.set(sample, value)
	if err == nil && (f.Marshalled || f.Type == data.TypeDecimal || f.Type == data.TypeJSONB) {
		value, err = f.get(sample)
		f.Default = &value.Text // Filters find a value only in the form that is stored.
	}
	return err
}

// planPrefix maps a type onto the first few fields of a key or an index.
func planPrefix(t reflect.Type, keys []field) ([]field, error) {
	keys = slices.Clone(keys)
	if t == keys[0].goType {
		keys[0].offset = 0
		return keys[:1], nil
	}
	if t.Kind() != reflect.Struct || t.NumField() == 0 || isTime(t) {
		return nil, fmt.Errorf("key type %s does not match key field %s, which is %s", t, keys[0].goName, keys[0].goType)
	}
	if t.NumField() > len(keys) {
		return nil, fmt.Errorf("field %s of key type %s is not a key field", t.Field(len(keys)).Name, t)
	}
	keys = keys[:t.NumField()]
	for i := range keys {
		sf := t.Field(i)
		if sf.Name != keys[i].goName || sf.Type != keys[i].goType {
			const format = "field %s %s of key type %s does not match key field %s %s"
			return nil, fmt.Errorf(format, sf.Name, sf.Type, t, keys[i].goName, keys[i].goType)
		}
		keys[i].offset = sf.Offset
	}
	return keys, nil
}

func (c *codec) planIndexes() error {
	startsWith := func(whole, part []string) bool {
		return len(part) <= len(whole) && slices.Equal(whole[:len(part)], part)
	}
	for i, index := range c.shape.Indexes {
		refuse := func(format string, detail string) error {
			return fmt.Errorf("index (%s) "+format, strings.Join(index, ", "), detail)
		}
		if startsWith(c.shape.KeyNames(), index) {
			return refuse("is a prefix of the key (%s), which serves the same queries; remove it", strings.Join(c.shape.KeyNames(), ", "))
		}
		for j, other := range c.shape.Indexes {
			if i != j && startsWith(other, index) {
				return refuse("is a prefix of index (%s), which serves the same queries; remove it", strings.Join(other, ", "))
			}
		}
		var beyondKey []int
		for j, name := range index {
			switch place := c.shape.Index(name); {
			case place < 0:
				return refuse("names %s, which is not a column", name)
			case slices.Contains(index[:j], name):
				return refuse("names %s twice", name)
			case place >= c.shape.Keys:
				beyondKey = append(beyondKey, place)
			}
		}
		c.indexed = append(c.indexed, beyondKey)
	}
	return nil
}
