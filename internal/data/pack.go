package data

import (
	"encoding/binary"
	"strings"
)

// A packed row is its values end to end, key columns first. Comparing two
// packed keys as bytes orders them as the databases do, and a packed list of
// leading columns is a prefix of every key that starts with them.
//
// Each value is a tag and a body. Numbers take eight bytes. Text ends with a
// zero byte. A blob doubles as 00 FF each zero that it holds, and ends with
// 00 00; so does text that holds a zero, which only a damaged table has.

const (
	signBit     = 1 << 63
	tagZeroText = byte(ClassOther) + 1
)

// Pack appends v to a packed row.
func Pack(dst []byte, v Value) []byte {
	tag := byte(v.Class)
	switch v.Class {
	case ClassNull:
		return append(dst, tag)
	case ClassInt:
		return binary.BigEndian.AppendUint64(append(dst, tag), uint64(v.Int)^signBit)
	case ClassReal:
		return binary.BigEndian.AppendUint64(append(dst, tag), uint64(v.Int)^(uint64(v.Int>>63)|signBit))
	case ClassText:
		if strings.IndexByte(v.Text, 0) < 0 {
			return append(append(append(dst, tag), v.Text...), 0)
		}
		tag = tagZeroText
	}
	return append(append(append(dst, tag), strings.ReplaceAll(v.Text, "\x00", "\x00\xff")...), 0, 0)
}

// PackAll appends values to a packed row.
func PackAll(dst []byte, values []Value) []byte {
	for _, v := range values {
		dst = Pack(dst, v)
	}
	return dst
}

// Unpack returns the first value of a packed row, and the rest of the row.
// Text shares the row's memory.
func Unpack(row string) (v Value, rest string) {
	tag, body := row[0], row[1:]
	switch Class(tag) {
	case ClassNull:
		return Value{}, body
	case ClassInt:
		return Int(int64(bigEndian(body) ^ signBit)), body[8:]
	case ClassReal:
		bits := bigEndian(body)
		return Value{Class: ClassReal, Int: int64(bits ^ (uint64(^int64(bits)>>63) | signBit))}, body[8:]
	case ClassText:
		end := strings.IndexByte(body, 0)
		return Text(body[:end]), body[end+1:]
	}
	end := strings.Index(body, "\x00\x00")
	v = Value{Class: Class(tag), Text: strings.ReplaceAll(body[:end], "\x00\xff", "\x00")}
	if tag == tagZeroText {
		v.Class = ClassText
	}
	return v, body[end+2:]
}

// UnpackAll returns every value of a packed row.
func UnpackAll(row string) []Value { return UnpackInto(make([]Value, 0, 4), row) }

// UnpackInto appends every value of a packed row to values.
func UnpackInto(values []Value, row string) []Value {
	for row != "" {
		var v Value
		v, row = Unpack(row)
		values = append(values, v)
	}
	return values
}

// Leading returns the first n columns of a packed row.
func Leading(row string, n int) string {
	rest := row
	for range n {
		_, rest = Unpack(rest)
	}
	return row[:len(row)-len(rest)]
}

// Pick returns some columns of a packed row, given by their places. An empty row gives "".
func Pick(row string, columns []int) string {
	if row == "" {
		return ""
	}
	picked := ""
	for _, column := range columns {
		picked += Leading(row[len(Leading(row, column)):], 1)
	}
	return picked
}

func bigEndian(s string) uint64 {
	_ = s[7]
	return uint64(s[0])<<56 | uint64(s[1])<<48 | uint64(s[2])<<40 | uint64(s[3])<<32 |
		uint64(s[4])<<24 | uint64(s[5])<<16 | uint64(s[6])<<8 | uint64(s[7])
}
