package data

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Rows are compared as they are stored, and keys by their bytes. So a value that can be written
// in several ways is always written in one.

// maxDecimalDigits bounds the digits on each side of a decimal's point.
const maxDecimalDigits = 1000

var decimalForm = regexp.MustCompile(`^([+-]?)(\d*)\.?(\d*)(?:[eE]([+-]?\d{1,9}))?$`)

// CanonicalDecimal writes a number with no exponent, no plus sign and no zeros to spare.
func CanonicalDecimal(text string) (string, error) {
	parts := decimalForm.FindStringSubmatch(text)
	if parts == nil || parts[2]+parts[3] == "" {
		return "", fmt.Errorf("%s is not a finite decimal number", Text(text))
	}
	digits := strings.TrimLeft(parts[2]+parts[3], "0")
	exponent, _ := strconv.Atoi(parts[4])
	point := len(digits) - len(parts[3]) + exponent // how many digits come before it
	digits = strings.TrimRight(digits, "0")
	sign := strings.TrimPrefix(parts[1], "+")
	switch {
	case digits == "":
		return "0", nil
	case point > maxDecimalDigits || len(digits)-point > maxDecimalDigits:
		return "", fmt.Errorf("%s has over %d digits on one side of its point; round it", Text(text), maxDecimalDigits)
	case point <= 0:
		return sign + "0." + strings.Repeat("0", -point) + digits, nil
	case point >= len(digits):
		return sign + digits + strings.Repeat("0", point-len(digits)), nil
	}
	return sign + digits[:point] + "." + digits[point:], nil
}

// Decimal returns the canonical decimal that a value holds, as text or as a number. A real
// stands for its shortest digits.
func (v Value) Decimal() (string, error) {
	switch v.Class {
	case ClassText:
		return CanonicalDecimal(v.Text)
	case ClassInt, ClassReal:
		return CanonicalDecimal(v.String())
	}
	return "", fmt.Errorf("found %s where a decimal belongs", v.Describe())
}

// DecimalOrder returns text that sorts by its bytes as a canonical decimal does by its value.
func DecimalOrder(canonical string) string {
	digits, negative := strings.CutPrefix(canonical, "-")
	whole, fraction, _ := strings.Cut(digits, ".")
	order := fmt.Sprintf("%04d%s%s", len(whole), whole, fraction)
	if !negative {
		return "p" + order
	}
	// The end mark sorts after any digit, so that -1 comes after -1.5.
	return "n" + strings.Map(func(digit rune) rune { return '0' + '9' - digit }, order) + "~"
}

// CanonicalJSON writes JSON with no spaces, with sorted members, and with canonical strings and
// decimals. Two texts that are one jsonb value come out the same.
func CanonicalJSON(text string) (string, error) {
	var out bytes.Buffer
	decoder, encoder := jsontext.NewDecoder(strings.NewReader(text)), jsontext.NewEncoder(&out)
	for {
		token, err := decoder.ReadToken()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return "", err
		}
		if err := writeCanonical(encoder, token); err != nil {
			return "", err
		}
	}
	value := jsontext.Value(out.Bytes())
	err := value.Format(jsontext.ReorderRawObjects(true))
	return string(value), err
}

func writeCanonical(encoder *jsontext.Encoder, token jsontext.Token) error {
	if token.Kind() != '0' {
		return encoder.WriteToken(token)
	}
	number, err := CanonicalDecimal(token.String())
	if err != nil {
		return err
	}
	return encoder.WriteValue(jsontext.Value(number))
}

var uuidForm = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// CanonicalUUID writes a UUID's usual text in lower case.
func CanonicalUUID(text string) (string, error) {
	lower := strings.ToLower(text)
	if !uuidForm.MatchString(lower) {
		return "", fmt.Errorf("%s is not a UUID", Text(text))
	}
	return lower, nil
}
