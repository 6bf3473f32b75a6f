package data

import (
	"errors"
	"strings"
	"unicode/utf8"
)

// MaxKey keeps a key, or a key with the columns of an index, well within what a
// PostgreSQL index entry holds.
const MaxKey = 2000

// The reasons to refuse text.
var (
	ErrNUL     = errors.New("text cannot hold a NUL character; use bytes")
	errNotUTF8 = errors.New("text must be valid UTF-8; use bytes")
)

// CheckText refuses text that some database could not hold exactly.
func CheckText(s string) error {
	if len(s) <= 16 { // Most text is a short name, for which the calls below cost more than a loop.
		i := 0
		for i < len(s) && s[i]-1 < utf8.RuneSelf-1 {
			i++
		}
		if i == len(s) {
			return nil
		}
	}
	if !utf8.ValidString(s) {
		return errNotUTF8
	}
	if strings.IndexByte(s, 0) >= 0 {
		return ErrNUL
	}
	return nil
}

// JSONHoldsNUL reports whether a string within JSON has a NUL character.
func JSONHoldsNUL(text string) bool {
	return strings.Contains(text, `\u0000`) && strings.Contains(strings.ReplaceAll(text, `\\`, ""), `\u0000`)
}
