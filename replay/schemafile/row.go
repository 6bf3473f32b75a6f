package schemafile

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"go.starlark.net/starlark"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/table"
)

// columnTypes gives the type that each of a file's words stands for.
var columnTypes = map[string]data.Type{
	"text": data.TypeText, "int": data.TypeInt, "float": data.TypeReal, "bool": data.TypeBool,
	"time": data.TypeTimestamp, "decimal": data.TypeDecimal, "json": data.TypeJSONB, "bytes": data.TypeBlob,
}

func wordFor(of data.Type) string {
	for word, candidate := range columnTypes {
		if candidate == of {
			return word
		}
	}
	return string(of)
}

// rowForm converts between a table's packed rows and dicts. The engine uses only its Check, since
// handlers give overlays rows that are packed already.
type rowForm struct {
	table.Codec
	shape *data.Shape
	names []starlark.Value // of the columns
}

func newRowForm(shape *data.Shape) *rowForm {
	f := &rowForm{shape: shape}
	for _, name := range shape.Names() {
		f.names = append(f.names, starlark.String(name))
	}
	return f
}

// Check reports whether stored values are of their columns' types.
func (f *rowForm) Check(values []data.Value) error {
	_, err := f.toDict(values, new(jsonReader))
	return err
}

func (f *rowForm) toDict(values []data.Value, json *jsonReader) (*starlark.Dict, error) {
	row := json.newDict()
	for i, v := range values {
		column := &f.shape.Columns[i]
		fits := v.Class == column.Type.Class() && (column.Type != data.TypeBool || v.Int&^1 == 0)
		if !fits && (v.Class != data.ClassNull || !column.Nullable) {
			return nil, fmt.Errorf("%s.%s: found %s where %s belongs", f.shape.Name, column.Name, v.Describe(), wordFor(column.Type))
		}
		value, err := toStarlark(v, column.Type, json)
		if err != nil {
			return nil, fmt.Errorf("%s.%s: %w", f.shape.Name, column.Name, err)
		}
		_ = row.SetKey(f.names[i], value) // Any string is a fit key.
	}
	return row, nil
}

// lookUp fills in the columns that a dict has, and counts them. To range over the dict would allocate.
func (f *rowForm) lookUp(row *starlark.Dict, values []starlark.Value) (found int) {
	for i, name := range f.names {
		if value, has, _ := row.Get(name); has {
			values[i] = value
			found++
		}
	}
	return found
}

// pack appends the first few columns' values to a packed row.
func (f *rowForm) pack(thread *starlark.Thread, json *jsonWriter, dst []byte, values []starlark.Value) (packed []byte, keyLen int, err error) {
	for i, value := range values {
		column := &f.shape.Columns[i]
		v, err := fromStarlark(thread, json, value, column)
		if err != nil {
			return nil, 0, fmt.Errorf("column %s: %w", column.Name, err)
		}
		dst = data.Pack(dst, v)
		if i < f.shape.Keys {
			keyLen = len(dst)
		}
	}
	return dst, keyLen, f.checkSize(dst, keyLen, len(values) == len(f.names))
}

func (f *rowForm) checkSize(packed []byte, keyLen int, whole bool) error {
	switch {
	case len(packed) <= data.MaxKey:
		return nil
	case keyLen > data.MaxKey:
		return fmt.Errorf("the key takes %d bytes, over the limit of %d", keyLen, data.MaxKey)
	case len(packed) > maxRowSize:
		return fmt.Errorf("the row takes %d bytes, over the limit of %d MiB", len(packed), maxRowSize>>20)
	case !whole:
		return nil
	}
	for _, index := range f.shape.Indexes {
		var places []int
		for _, name := range f.shape.EndingWithKey(index) {
			places = append(places, f.shape.Index(name))
		}
		if size := len(data.Pick(string(packed), places)); size > data.MaxKey {
			return fmt.Errorf("its entry in the index on %s takes %d bytes, over the limit of %d", strings.Join(index, ", "), size, data.MaxKey)
		}
	}
	return nil
}

var errOtherType = errors.New("it is of another type")

// fromStarlark checks a value, and returns it as its column stores it.
func fromStarlark(thread *starlark.Thread, json *jsonWriter, value starlark.Value, column *data.Column) (data.Value, error) {
	if value == starlark.None && column.Nullable {
		return data.Value{}, nil
	}
	if column.Type == data.TypeJSONB {
		return json.encode(thread, value)
	}
	v, err := encodeScalar(value, column.Type)
	if errors.Is(err, errOtherType) {
		return v, fmt.Errorf("it is declared as %s, and got the %s %.80s", wordFor(column.Type), value.Type(), value.String())
	}
	return v, err
}

func encodeScalar(value starlark.Value, of data.Type) (data.Value, error) {
	switch value := value.(type) {
	case starlark.String:
		if of == data.TypeText {
			return data.Text(string(value)), data.CheckText(string(value))
		}
	case starlark.Int:
		return encodeInt(value, of)
	case starlark.Float:
		if of == data.TypeReal {
			return encodeFloat(float64(value))
		}
	case starlark.Bool:
		if of == data.TypeBool {
			return data.Bool(bool(value)), nil
		}
	case starlark.Bytes:
		if of == data.TypeBlob {
			return data.Blob(string(value)), nil
		}
	case instant:
		if of == data.TypeTimestamp {
			return data.Time(time.Time(value.Time))
		}
	case exact:
		if of == data.TypeDecimal {
			return encodeDecimal(value.String())
		}
	}
	return data.Value{}, errOtherType
}

func encodeInt(value starlark.Int, of data.Type) (data.Value, error) {
	n, fits := value.Int64()
	switch {
	case of == data.TypeInt && fits:
		return data.Int(n), nil
	case of == data.TypeInt:
		return data.Value{}, fmt.Errorf("%.80s does not fit in 64 bits; use a decimal column", value.String())
	case of == data.TypeReal:
		return encodeFloat(float64(value.Float()))
	case of == data.TypeDecimal:
		return encodeDecimal(value.String())
	}
	return data.Value{}, errOtherType
}

func encodeFloat(x float64) (data.Value, error) {
	if math.IsNaN(x) {
		return data.Value{}, errors.New("NaN cannot be stored")
	}
	if x == 0 {
		x = 0 // SQLite does not keep the sign of zero.
	}
	return data.Real(x), nil
}

func encodeDecimal(text string) (data.Value, error) {
	canonical, err := data.CanonicalDecimal(text)
	return data.Text(canonical), err
}
