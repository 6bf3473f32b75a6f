package typedtable

import (
	"fmt"
	"reflect"
	"slices"
	"unsafe"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/table"
)

// codec moves rows between a struct and the database. It is the table.Codec of a
// Table, and trusts its callers to pass pointers of the declared types.
type codec struct {
	shape   *data.Shape
	rowType reflect.Type
	fields  []field // in the shape's order
	key     []field // the key columns, at their offsets in the key type
	indexed [][]int // for each index, its columns that are not in the key
}

func address(pointer any) unsafe.Pointer { return reflect.ValueOf(pointer).UnsafePointer() }

func (c *codec) refuse(f *field, err error) error {
	return &data.ValueError{Table: c.shape.Name, Column: f.Name, Err: err}
}

// pack appends fields, and also returns the bytes that their values take.
func (c *codec) pack(dst []byte, fields []field, base unsafe.Pointer) ([]byte, int, error) {
	size := 0
	for i := range fields {
		f := &fields[i]
		v, err := f.get(unsafe.Add(base, f.offset))
		if err != nil {
			return nil, 0, c.refuse(f, err)
		}
		size += len(v.Text)
		if v.Class < data.ClassText {
			size += 8
		}
		if f.key && size > data.MaxKey {
			return nil, 0, c.refuse(f, fmt.Errorf("the key takes %d bytes, over the limit of %d", size, data.MaxKey))
		}
		dst = data.Pack(dst, v)
	}
	return dst, size, nil
}

func (c *codec) Pack(dst []byte, row any) ([]byte, int, error) {
	base := address(row)
	start := len(dst)
	dst, keySize, err := c.pack(dst, c.fields[:c.shape.Keys], base)
	if err != nil {
		return nil, 0, err
	}
	keyLen := len(dst) - start
	dst, restSize, err := c.pack(dst, c.fields[c.shape.Keys:], base)
	if err == nil && keySize+restSize > data.MaxKey {
		err = c.checkIndexes(base, keySize)
	}
	return dst, keyLen, err
}

func (c *codec) checkIndexes(base unsafe.Pointer, keySize int) error {
	for _, columns := range c.indexed {
		size := keySize
		for _, i := range columns {
			_, more, err := c.pack(nil, c.fields[i:i+1], base)
			if err != nil {
				return err
			}
			size += more
			if size > data.MaxKey {
				return c.refuse(&c.fields[i], fmt.Errorf("its index entry takes %d bytes with the key, over the limit of %d", size, data.MaxKey))
			}
		}
	}
	return nil
}

func (c *codec) packKey(dst []byte, key any) ([]byte, error) {
	dst, _, err := c.pack(dst, c.key, address(key))
	return dst, err
}

func (c *codec) planPrefixPacker(t reflect.Type) (table.KeyPacker, int, error) {
	fields, err := planPrefix(t, c.fields[:c.shape.Keys])
	return c.packerOf(fields), len(fields), err
}

func (c *codec) planColumnsPacker(t reflect.Type, places []int) (table.KeyPacker, error) {
	var wanted []field
	for _, place := range places {
		wanted = append(wanted, c.fields[place])
	}
	fields, err := planPrefix(t, wanted)
	if err == nil && len(fields) < len(wanted) {
		err = fmt.Errorf("type %s lacks field %s", t, wanted[len(fields)].goName)
	}
	return c.packerOf(fields), err
}

func (c *codec) packerOf(fields []field) table.KeyPacker {
	return func(dst []byte, values any) ([]byte, error) {
		dst, _, err := c.pack(dst, fields, address(values))
		return dst, err
	}
}

func (c *codec) Unpack(row any, packed string) error {
	base := address(row)
	for i := range c.fields {
		var v data.Value
		v, packed = data.Unpack(packed)
		f := &c.fields[i]
		if err := f.set(unsafe.Add(base, f.offset), v); err != nil {
			return c.refuse(f, err)
		}
	}
	return nil
}

func (c *codec) Decode(row any, first int, values []data.Value) error {
	base := address(row)
	for i, v := range values {
		f := &c.fields[first+i]
		if err := f.set(unsafe.Add(base, f.offset), v); err != nil {
			return c.refuse(f, err)
		}
	}
	return nil
}

func (c *codec) Check(values []data.Value) error {
	return c.Decode(reflect.New(c.rowType).Interface(), 0, values)
}

func (c *codec) Mutable() bool {
	return slices.ContainsFunc(c.fields, func(f field) bool { return f.detach != nil })
}

func (c *codec) Detach(row any, first int, values []data.Value) error {
	base := address(row)
	for i, v := range values {
		f := &c.fields[first+i]
		if f.detach == nil {
			continue
		}
		if err := f.detach(unsafe.Add(base, f.offset), v); err != nil {
			return c.refuse(f, err)
		}
	}
	return nil
}
