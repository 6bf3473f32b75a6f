// Package data is the untyped form in which rows travel between the typed
// packages and the databases: values, packed rows, batches and table shapes.
package data

import (
	"encoding/hex"
	"fmt"
	"iter"
	"math"
	"reflect"
	"strconv"
	"time"
	"unicode/utf8"
)

// Class is the storage class of a Value.
type Class uint8

// The storage classes. All but the last two are SQLite's.
const (
	ClassNull Class = iota
	ClassInt
	ClassReal
	ClassText
	ClassBlob
	// ClassOther is a value of some other type, which no column can take. Its Text shows it.
	ClassOther
	// ClassTimestamp is a parameter for a column of TypeTimestamp. No row holds one.
	ClassTimestamp
)

// Value is one database value. The zero Value is NULL.
type Value struct {
	Class Class
	Int   int64  // an integer, or the bits of a real
	Text  string // text, or the bytes of a blob
}

// Rows is the result of a query. Each row is valid until the next. An error
// ends the sequence.
type Rows = iter.Seq2[[]Value, error]

// RowsOf returns rows that are in memory as a result.
func RowsOf(rows [][]Value) Rows {
	return func(yield func([]Value, error) bool) {
		for _, row := range rows {
			if !yield(row, nil) {
				return
			}
		}
	}
}

// TextBytes returns how many bytes of text and blobs some values hold.
func TextBytes(values []Value) int {
	size := 0
	for i := range values {
		size += len(values[i].Text)
	}
	return size
}

// Int returns an integer Value.
func Int(n int64) Value { return Value{Class: ClassInt, Int: n} }

// Real returns a floating-point Value.
func Real(f float64) Value { return Value{Class: ClassReal, Int: int64(math.Float64bits(f))} }

// Text returns a text Value.
func Text(s string) Value { return Value{Class: ClassText, Text: s} }

// Blob returns a binary Value.
func Blob(s string) Value { return Value{Class: ClassBlob, Text: s} }

// Bool returns the integer 1 or 0.
func Bool(b bool) Value {
	if b {
		return Int(1)
	}
	return Int(0)
}

// The years that RFC 3339 can write, in seconds since 1970.
const firstSecond, lastSecond = -62167219200, 253402300799

// Time returns a time as microseconds since 1970, or refuses one that text could not hold.
func Time(t time.Time) (Value, error) {
	if s := t.Unix(); s < firstSecond || s > lastSecond {
		return Value{}, fmt.Errorf("the year %d is outside 0 to 9999", t.UTC().Year())
	}
	return Int(t.UnixMicro()), nil
}

// Time returns the time that v holds, in UTC, and whether it holds one.
func (v Value) Time() (time.Time, bool) {
	valid := v.Class == ClassInt && v.Int >= firstSecond*1e6 && v.Int/1e6 <= lastSecond
	return time.UnixMicro(v.Int).UTC(), valid
}

// Float returns the number that a real Value holds.
func (v Value) Float() float64 { return math.Float64frombits(uint64(v.Int)) }

// FromDriver converts what a database/sql driver returns.
func FromDriver(x any) Value {
	switch x := x.(type) {
	case nil:
		return Value{}
	case int64:
		return Int(x)
	case string:
		return Text(x)
	case float64:
		return Real(x)
	case []byte:
		return Blob(string(x))
	case bool:
		return Bool(x)
	case time.Time:
		return Text(x.Format(time.RFC3339Nano))
	}
	switch v := reflect.ValueOf(x); {
	case v.CanInt():
		return Int(v.Int())
	case v.CanFloat():
		return Real(v.Float())
	}
	return Value{Class: ClassOther, Text: fmt.Sprintf("%T(%[1]v)", x)}
}

// Driver converts v to what a database/sql driver takes.
func (v Value) Driver() any {
	switch v.Class {
	case ClassInt, ClassTimestamp:
		return v.Int
	case ClassReal:
		return v.Float()
	case ClassText, ClassOther:
		return v.Text
	case ClassBlob:
		return []byte(v.Text)
	default:
		return nil
	}
}

// String renders v for a message: quoted, printable and of bounded length.
func (v Value) String() string {
	const most = 80
	text, more := v.Text, ""
	if len(text) > most {
		end := most
		for end > most-utf8.UTFMax && !utf8.RuneStart(text[end]) {
			end--
		}
		text, more = text[:end], fmt.Sprintf("... (%d bytes)", len(v.Text))
	}
	switch v.Class {
	case ClassInt:
		return strconv.FormatInt(v.Int, 10)
	case ClassReal:
		return strconv.FormatFloat(v.Float(), 'g', -1, 64)
	case ClassText, ClassOther:
		return strconv.Quote(text) + more
	case ClassBlob:
		return "x'" + hex.EncodeToString([]byte(text)) + "'" + more
	default:
		return "NULL"
	}
}

// Describe renders v with its class, for a message about a wrong type.
func (v Value) Describe() string {
	return [...]string{"", "the integer ", "the real ", "the text ", "the blob ", "the value "}[v.Class] + v.String()
}

// Failed returns a sequence that yields only err.
func Failed[T any](err error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var zero T
		yield(zero, err)
	}
}

// Collect gathers a sequence, up to its first error.
func Collect[T any](seq iter.Seq2[T, error]) ([]T, error) {
	var all []T
	for item, err := range seq {
		if err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, nil
}
