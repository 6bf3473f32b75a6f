package typedtable

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"time"
	"unsafe"

	"github.com/refold/refold/internal/data"
)

// accessor reads and writes one Go value through its address.
type accessor struct {
	get func(unsafe.Pointer) (data.Value, error)
	set func(unsafe.Pointer, data.Value) error
	// detach gives a copied value mutable memory of its own. It is also given what the value
	// was set from. It is nil for a type that refers to no such memory.
	detach func(unsafe.Pointer, data.Value) error
}

var timeType = reflect.TypeFor[time.Time]()

func isTime(t reflect.Type) bool { return t.Kind() == reflect.Struct && t.ConvertibleTo(timeType) }

func isBytes(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
}

func isSQLNull(t reflect.Type) bool {
	return t.PkgPath() == "database/sql" && hasValidField(t)
}

var scalars = map[reflect.Kind]struct {
	columnType data.Type
	accessor   accessor
}{
	reflect.Int: {data.TypeInt, integer[int]()}, reflect.Uint: {data.TypeInt, integer[uint]()},
	reflect.Int8: {data.TypeInt, integer[int8]()}, reflect.Uint8: {data.TypeInt, integer[uint8]()},
	reflect.Int16: {data.TypeInt, integer[int16]()}, reflect.Uint16: {data.TypeInt, integer[uint16]()},
	reflect.Int32: {data.TypeInt, integer[int32]()}, reflect.Uint32: {data.TypeInt, integer[uint32]()},
	reflect.Int64: {data.TypeInt, integer[int64]()}, reflect.Uint64: {data.TypeInt, integer[uint64]()},
	reflect.Float32: {data.TypeReal, float[float32]()}, reflect.Float64: {data.TypeReal, float[float64]()},
	reflect.Bool:   {data.TypeBool, accessor{get: getBool, set: setBool}},
	reflect.String: {data.TypeText, accessor{get: getText, set: setText}},
}

// storage is what decides a field's column, beside its type.
type storage struct {
	asJSON, asText, asDecimal, native bool // its tag's options
	foreign                           bool // another program writes it
}

// planType chooses the column and the accessor for a Go type.
func planType(t reflect.Type, how storage) (data.Column, accessor, error) {
	scalar, isScalar := scalars[t.Kind()]
	switch {
	case t.Kind() == reflect.Pointer:
		return planNullable(t.Elem(), how, func(inner accessor) accessor { return pointer(t.Elem(), inner) })
	case isSQLNull(t):
		return planNullable(t.Field(0).Type, how, func(inner accessor) accessor { return sqlNull(t, inner) })
	case how.native:
		return planNative(t, how)
	case how.asDecimal:
		return planDecimal(t)
	case how.asText:
		return planText(t)
	case how.asJSON:
	case isScalar:
		return data.Column{Type: scalar.columnType, Traits: rangeTraits(t, "$")}, scalar.accessor, nil
	case isTime(t):
		return data.Column{Type: data.TypeTime}, accessor{get: getTime, set: setTime}, nil
	case isBytes(t):
		return data.Column{Type: data.TypeBlob}, accessor{getBytes, setBytes, detachSlice[byte]}, nil
	}
	return planJSON(t, how.foreign)
}

func planNullable(t reflect.Type, how storage, wrap func(accessor) accessor) (data.Column, accessor, error) {
	column, inner, err := planType(t, how)
	if err == nil && column.Nullable {
		err = errors.New("it is nullable twice over; use one pointer")
	}
	column.Nullable = true
	return column, wrap(inner), err
}

func pointer(elem reflect.Type, inner accessor) accessor {
	a := accessor{
		get: func(p unsafe.Pointer) (data.Value, error) {
			if target := *(*unsafe.Pointer)(p); target != nil {
				return inner.get(target)
			}
			return data.Value{}, nil
		},
		set: func(p unsafe.Pointer, v data.Value) error {
			if v.Class == data.ClassNull {
				*(*unsafe.Pointer)(p) = nil
				return nil
			}
			target := reflect.New(elem).UnsafePointer()
			*(*unsafe.Pointer)(p) = target
			return inner.set(target, v)
		},
	}
	a.detach = a.set
	return a
}

func sqlNull(t reflect.Type, inner accessor) accessor {
	valid := t.Field(1).Offset
	a := accessor{
		get: func(p unsafe.Pointer) (data.Value, error) {
			if *(*bool)(unsafe.Add(p, valid)) {
				return inner.get(p)
			}
			return data.Value{}, nil
		},
		set: func(p unsafe.Pointer, v data.Value) error {
			if v.Class == data.ClassNull {
				reflect.NewAt(t, p).Elem().SetZero()
				return nil
			}
			*(*bool)(unsafe.Add(p, valid)) = true
			return inner.set(p, v)
		},
	}
	if inner.detach != nil {
		a.detach = a.set
	}
	return a
}

func wrongType(v data.Value, want string) error {
	return fmt.Errorf("found %s where %s belongs", v.Describe(), want)
}

func integer[T int | int8 | int16 | int32 | int64 | uint | uint8 | uint16 | uint32 | uint64]() accessor {
	return accessor{
		get: func(p unsafe.Pointer) (data.Value, error) {
			n := *(*T)(p)
			if n > 0 && int64(n) < 0 {
				return data.Value{}, fmt.Errorf("%d is over the largest integer that a database holds", n)
			}
			return data.Int(int64(n)), nil
		},
		set: func(p unsafe.Pointer, v data.Value) error {
			n := T(v.Int)
			if v.Class != data.ClassInt {
				return wrongType(v, "an integer")
			}
			if int64(n) != v.Int || n > 0 && v.Int < 0 {
				return fmt.Errorf("%d does not fit in %T", v.Int, n)
			}
			*(*T)(p) = n
			return nil
		},
	}
}

func float[T float32 | float64]() accessor {
	return accessor{
		get: func(p unsafe.Pointer) (data.Value, error) {
			x := float64(*(*T)(p))
			if math.IsNaN(x) {
				return data.Value{}, errors.New("NaN cannot be stored")
			}
			if x == 0 {
				x = 0 // SQLite does not keep the sign of zero.
			}
			return data.Real(x), nil
		},
		set: func(p unsafe.Pointer, v data.Value) error {
			x := v.Float()
			if v.Class == data.ClassInt { // a column of numeric affinity keeps 2.0 as 2
				x = float64(v.Int)
			} else if v.Class != data.ClassReal || math.IsNaN(x) {
				return wrongType(v, "a number")
			}
			if math.IsInf(float64(T(x)), 0) && !math.IsInf(x, 0) {
				return fmt.Errorf("%g does not fit in %T", x, T(0))
			}
			*(*T)(p) = T(x)
			return nil
		},
	}
}

func getBool(p unsafe.Pointer) (data.Value, error) { return data.Bool(*(*bool)(p)), nil }

func setBool(p unsafe.Pointer, v data.Value) error {
	if v.Class != data.ClassInt || v.Int&^1 != 0 {
		return wrongType(v, "0 or 1")
	}
	*(*bool)(p) = v.Int == 1
	return nil
}

func getText(p unsafe.Pointer) (data.Value, error) {
	return data.Text(*(*string)(p)), data.CheckText(*(*string)(p))
}

func setText(p unsafe.Pointer, v data.Value) error {
	if v.Class != data.ClassText {
		return wrongType(v, "text")
	}
	*(*string)(p) = v.Text
	return data.CheckText(v.Text)
}

func getBytes(p unsafe.Pointer) (data.Value, error) { return data.Blob(string(*(*[]byte)(p))), nil }

func setBytes(p unsafe.Pointer, v data.Value) error {
	if v.Class != data.ClassBlob {
		return wrongType(v, "a blob")
	}
	*(*[]byte)(p) = []byte(v.Text)
	return nil
}

func detachSlice[T any](p unsafe.Pointer, _ data.Value) error {
	*(*[]T)(p) = slices.Clone(*(*[]T)(p))
	return nil
}

func getTime(p unsafe.Pointer) (data.Value, error) { return data.Time(*(*time.Time)(p)) }

func setTime(p unsafe.Pointer, v data.Value) error {
	t, valid := v.Time()
	if !valid {
		return wrongType(v, "a time in microseconds since 1970")
	}
	*(*time.Time)(p) = t
	return nil
}
