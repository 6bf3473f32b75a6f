package data

import (
	"encoding/hex"
	"errors"
	"strconv"
	"strings"
	"time"
)

// Parse reads a value of the column as a person types it, which is how Show prints it without quotes.
func (c *Column) Parse(text string) (Value, error) {
	switch c.Type {
	case TypeInt:
		n, err := strconv.ParseInt(text, 10, 64)
		return Int(n), errors.Unwrap(err)
	case TypeReal:
		x, err := strconv.ParseFloat(text, 64)
		if x == 0 {
			x = 0 // No stored zero has a sign.
		}
		return Real(x), errors.Unwrap(err)
	case TypeBool:
		b, err := strconv.ParseBool(text)
		return Bool(b), errors.Unwrap(err)
	case TypeBlob:
		bytes, err := hex.DecodeString(strings.TrimSuffix(strings.TrimPrefix(text, "x'"), "'"))
		if err != nil {
			return Value{}, errors.New("write it in hexadecimal")
		}
		return Blob(string(bytes)), nil
	case TypeTime, TypeTimestamp:
		return parseTime(text)
	case TypeDecimal:
		canonical, err := CanonicalDecimal(text)
		return Text(canonical), err
	case TypeUUID:
		canonical, err := CanonicalUUID(text)
		return Text(canonical), err
	case TypeJSONB:
		canonical, err := CanonicalJSON(text)
		return Text(canonical), err
	}
	return Text(text), CheckText(text)
}

// parseTime also takes microseconds since 1970, as a report shows a stored time.
func parseTime(text string) (Value, error) {
	if micros, err := strconv.ParseInt(text, 10, 64); err == nil {
		return Int(micros), nil
	}
	t, err := time.Parse(time.RFC3339Nano, text)
	if err != nil {
		return Value{}, errors.New("write it as 2026-03-01T10:00:00Z")
	}
	return Time(t)
}
