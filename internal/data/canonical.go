package data

import (
	"fmt"
	"iter"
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
	if isCanonicalDecimal(text) { // Most are, and the rest of this allocates.
		return text, nil
	}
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

func isCanonicalDecimal(text string) bool {
	whole, fraction, hasPoint := strings.Cut(strings.TrimPrefix(text, "-"), ".")
	if len(text) > maxDecimalDigits || !isDigits(whole) || whole[0] == '0' && whole != "0" {
		return false
	}
	if hasPoint {
		return isDigits(fraction) && !strings.HasSuffix(fraction, "0")
	}
	return text != "-0"
}

func isDigits(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool { return r < '0' || r > '9' })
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
	sorted := jsontext.Value(text)
	if err := sorted.Format(jsontext.ReorderRawObjects(true)); err != nil {
		return "", err
	}
	return withCanonicalNumbers(string(sorted))
}

// withCanonicalNumbers takes valid JSON. The library would round its numbers to floats.
func withCanonicalNumbers(text string) (string, error) {
	var rewritten strings.Builder
	copied := 0 // the text before this has been rewritten
	for start, end := range numbersIn(text) {
		number, err := CanonicalDecimal(text[start:end])
		if err != nil {
			return "", err
		}
		if number != text[start:end] {
			rewritten.WriteString(text[copied:start] + number)
			copied = end
		}
	}
	return rewritten.String() + text[copied:], nil
}

// numbersIn gives where each number of some valid JSON starts and ends.
func numbersIn(text string) iter.Seq2[int, int] {
	return func(yield func(start, end int) bool) {
		inString := false
		for i := 0; i < len(text); i++ {
			switch c := text[i]; {
			case c == '\\':
				i++
			case c == '"':
				inString = !inString
			case !inString && (c == '-' || '0' <= c && c <= '9'):
				start := i
				for i+1 < len(text) && strings.IndexByte("0123456789+-.eE", text[i+1]) >= 0 {
					i++
				}
				if !yield(start, i+1) {
					return
				}
			}
		}
	}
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
