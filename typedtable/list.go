package typedtable

import (
	"strconv"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/refold/refold/internal/data"
)

// plainList reads and writes directly the JSON lists that need no escapes, which
// are nearly all of them, and leaves the rest to the general accessor.
func plainList[T any](general accessor, write func([]byte, T) ([]byte, bool), parse func(string) (T, string, bool)) accessor {
	return accessor{
		get: func(p unsafe.Pointer) (data.Value, error) {
			list := *(*[]T)(p)
			if len(list) == 0 {
				return data.Text("[]"), nil
			}
			text, separator := make([]byte, 0, 16*len(list)), byte('[')
			for _, item := range list {
				var plain bool
				text, plain = write(append(text, separator), item)
				if !plain {
					return general.get(p)
				}
				separator = ','
			}
			return data.Text(string(append(text, ']'))), nil
		},
		set: func(p unsafe.Pointer, v data.Value) error {
			if v.Text == "[]" {
				*(*[]T)(p) = []T{}
				return nil
			}
			list := make([]T, 0, strings.Count(v.Text, ",")+1)
			for rest, separator := v.Text, byte('['); rest != "" && rest[0] == separator; separator = ',' {
				item, after, plain := parse(rest[1:])
				if !plain {
					break
				}
				list, rest = append(list, item), after
				if rest == "]" {
					*(*[]T)(p) = list
					return nil
				}
			}
			return general.set(p, v)
		},
		detach: detachSlice[T],
	}
}

// plainLength returns how much of s can stand in a JSON string as it is.
func plainLength(s string) int {
	n, seen := 0, byte(0)
	for ; n < len(s) && s[n] >= ' ' && s[n] != '"' && s[n] != '\\'; n++ {
		seen |= s[n]
	}
	if seen >= utf8.RuneSelf && !utf8.ValidString(s[:n]) {
		return 0
	}
	return n
}

func appendPlainString(dst []byte, s string) ([]byte, bool) {
	return append(append(append(dst, '"'), s...), '"'), plainLength(s) == len(s)
}

func parsePlainString(s string) (item, rest string, ok bool) {
	s, ok = strings.CutPrefix(s, `"`)
	if !ok {
		return "", "", false
	}
	n := plainLength(s)
	rest, ok = strings.CutPrefix(s[n:], `"`)
	return s[:n], rest, ok
}

func appendPlainInt(dst []byte, n int64) ([]byte, bool) { return strconv.AppendInt(dst, n, 10), true }

func parsePlainInt(s string) (item int64, rest string, ok bool) {
	end := 0
	for end < len(s) && s[end] >= '0' && s[end] <= '9' {
		end++
	}
	if end == 0 || end > 1 && s[0] == '0' {
		return 0, "", false
	}
	item, err := strconv.ParseInt(s[:end], 10, 64)
	return item, s[end:], err == nil
}
