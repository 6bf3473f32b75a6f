// Package timetext is the one parser of times in headers, payloads, imports and flags.
// It reads them as common languages and databases write them.
package timetext

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"time"
)

var (
	errForm   = errors.New("is not a time; write it as 2026-03-01T10:00:00Z, or as seconds since 1970")
	errNoZone = errors.New("has no time zone; write it as 2026-03-01T10:00:00Z for UTC, or with an offset such as +01:00")
	errRange  = errors.New("is outside the years 1 to 9999; a number must be seconds since 1970, not milliseconds")
	errDate   = errors.New("could be a date or seconds since 1970; write it as 2026-03-01T10:00:00Z, or add .0 for seconds")
)

// Stored reads a time that a program wrote. With no zone it is UTC, as SQLite's
// CURRENT_TIMESTAMP is. The result keeps its offset and its nanoseconds.
func Stored(text string) (time.Time, bool) {
	t, _, ok := parse(text)
	return t, ok
}

// Given reads a time that a person gave, where a guess could be wrong by hours. It must
// have a zone, or be seconds since 1970. The result is UTC, to the microsecond.
func Given(text string) (time.Time, error) {
	t, err := parseGiven(text)
	if err != nil {
		return time.Time{}, fmt.Errorf("%.60q %w", text, err)
	}
	t = t.UTC().Truncate(time.Microsecond)
	// The zero time stands for none, so it is outside too.
	if t.Year() > 9999 || !t.After(time.Time{}) {
		return time.Time{}, fmt.Errorf("%.60q %w", text, errRange)
	}
	return t, nil
}

var (
	number = regexp.MustCompile(`^[+-]?\d{1,20}(\.\d{1,30})?([eE][+-]?\d{1,2})?$`)
	// This is 20260301, with or without a time of day after it.
	digitsOfADate = regexp.MustCompile(`^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{4}|\d{6})?$`)
)

func parseGiven(text string) (time.Time, error) {
	t, zoned, ok := parse(text)
	trimmed := strings.TrimSpace(text)
	switch {
	case ok && zoned:
		return t, nil
	case ok:
		return time.Time{}, errNoZone
	case digitsOfADate.MatchString(trimmed):
		return time.Time{}, errDate
	case !number.MatchString(trimmed):
		return time.Time{}, errForm
	}
	seconds, _ := new(big.Rat).SetString(trimmed)
	micros := new(big.Int).Mul(seconds.Num(), big.NewInt(1e6))
	micros.Div(micros, seconds.Denom())
	if !micros.IsInt64() {
		return time.Time{}, errRange
	}
	return time.UnixMicro(micros.Int64()), nil
}

func parse(text string) (t time.Time, zoned, ok bool) {
	// Nearly every time is in one of these two forms, which the standard library reads quickly.
	if len(text) == len(time.DateTime) && text[len(time.DateOnly)] == ' ' {
		t, err := time.Parse(time.RFC3339, text[:len(time.DateOnly)]+"T"+text[len(time.DateOnly)+1:]+"Z")
		if err == nil {
			return t, false, true
		}
	} else if t, err := time.Parse(time.RFC3339, text); err == nil {
		return t, true, true
	}

	whole := strings.ToUpper(strings.TrimSpace(text))
	text = annotation.ReplaceAllString(whole, "")
	if strings.HasSuffix(text, " BC") {
		return time.Time{}, false, false // This is PostgreSQL's era, and no zone's abbreviation.
	}
	if t, zoned, ok := parseNumeric(text); ok {
		// A region or a zone's name does not say what the offset was.
		return t, zoned, zoned || text == whole
	}
	text = strings.Replace(strings.Replace(text, "GMT+", "+", 1), "GMT-", "-", 1)
	for _, name := range []string{" GMT", " UTC"} {
		text = strings.Replace(text, name, " +0000", 1)
	}
	for _, layout := range wordyLayouts {
		if t, err := time.Parse(layout, text); err == nil {
			return t, true, true
		}
	}
	return time.Time{}, false, false
}

// annotation matches what Go, Java and JavaScript write after a time that is complete
// without it: a monotonic reading, a region or a zone's name.
var annotation = regexp.MustCompile(` M=[+-][\d.]+$|\[[^\]]+\]$| \([^)]+\)$`)

// wordyLayouts are those of mail and HTTP, of JavaScript, of Ruby and git, and of date(1).
var wordyLayouts = []string{
	"Mon, 2 Jan 2006 15:04:05 -0700",
	"Mon Jan 2 2006 15:04:05 -0700",
	"Mon Jan _2 15:04:05 -0700 2006",
	"Mon Jan _2 15:04:05 2006 -0700",
}

// numeric matches ISO 8601 and its many relatives. A zone's abbreviation is taken only
// after an offset, since by itself it is ambiguous.
var numeric = regexp.MustCompile(`^(\d{4})(?:[-/](\d\d)[-/](\d\d)(?:[T ]|$)|(\d\d)(\d\d)T)` +
	`(?:(\d\d):?(\d\d)(?::?(\d\d)([.,]\d+)?)?` +
	` ?(Z|UTC|GMT|(?:UTC|GMT)?([+-]\d\d)(?::?(\d\d))?(?::(\d\d))?(?: [A-Z]{1,6}| [+-]\d{2,4})?)?)?$`)

func parseNumeric(text string) (t time.Time, zoned, ok bool) {
	m := numeric.FindStringSubmatch(text)
	if m == nil {
		return time.Time{}, false, false
	}
	date := m[1] + "-" + cmp.Or(m[2], m[4]) + "-" + cmp.Or(m[3], m[5])
	clock := cmp.Or(m[6], "00") + ":" + cmp.Or(m[7], "00") + ":" + cmp.Or(m[8], "00") + m[9]
	offset := cmp.Or(m[11], "+00") + ":" + cmp.Or(m[12], "00") + ":" + cmp.Or(m[13], "00")
	t, err := time.Parse("2006-01-02 15:04:05 -07:00:00", date+" "+clock+" "+offset)
	return t, m[10] != "", err == nil
}
