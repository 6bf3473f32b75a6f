package bus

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
	seconds = regexp.MustCompile(`^-?\d{1,20}(\.\d{1,30})?([eE][+-]?\d{1,2})?$`)
	dated   = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d(?:[.,]\d+)?)?)? ?(Z|UTC|([+-]\d\d):?(\d\d)?)?$`)
)

// parseTime reads RFC 3339 with any offset, with a space for the T, or seconds since
// 1970. It returns UTC, to the microsecond, and refuses a time with no zone.
func parseTime(text string) (time.Time, error) {
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t, err = parseLoosely(strings.ToUpper(strings.TrimSpace(text)))
		if err != nil {
			return t, fmt.Errorf("%.60q %w", text, err)
		}
	}
	// The zero time stands for none, so it is outside too.
	t = t.UTC().Truncate(time.Microsecond)
	if t.Year() > 9999 || !t.After(time.Time{}) {
		return time.Time{}, fmt.Errorf("%.60q %w", text, errRange)
	}
	return t, nil
}

var (
	errRange  = errors.New("is outside the years 1 to 9999; a number must be seconds since 1970, not milliseconds")
	errForm   = errors.New("is not a time; write it as 2026-03-01T10:00:00Z, or as seconds since 1970")
	errNoZone = errors.New("has no time zone; write it as 2026-03-01T10:00:00Z for UTC, or with an offset such as +01:00")
)

func parseLoosely(text string) (time.Time, error) {
	if seconds.MatchString(text) {
		exact, _ := new(big.Rat).SetString(text)
		micros := new(big.Int).Div(new(big.Int).Mul(exact.Num(), big.NewInt(1e6)), exact.Denom())
		if !micros.IsInt64() {
			return time.Time{}, errRange
		}
		return time.UnixMicro(micros.Int64()), nil
	}
	m := dated.FindStringSubmatch(text)
	switch {
	case m != nil && m[4] == "":
		return time.Time{}, errNoZone
	case m == nil || m[2] == "":
		return time.Time{}, errForm
	}
	t, err := time.Parse(time.RFC3339, m[1]+"T"+m[2]+cmp.Or(m[3], ":00")+cmp.Or(m[5], "+00")+":"+cmp.Or(m[6], "00"))
	if err != nil {
		return t, errForm
	}
	return t, nil
}
