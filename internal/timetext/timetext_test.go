package timetext_test

import (
	"testing"
	"time"

	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/internal/timetext"
)

var ten = time.Date(2026, 3, 1, 10, 0, 0, 0, time.UTC)

func TestTimesAsProgramsWriteThem(t *testing.T) {
	for text, after := range map[string]time.Duration{
		"2026-03-01T10:00:00Z":                                 0,
		"2026-03-01t10:00:00.5z":                               500 * time.Millisecond,
		"2026-03-01 10:00:00.5 +0000 UTC":                      500 * time.Millisecond,
		"2026-03-01 11:00:00.25 +0100 CET m=+0.000012345":      250 * time.Millisecond,
		"2026-03-01 14:00:00 +0400 +04":                        0,
		"2026-03-01 10:00:00.252 +00:00":                       252 * time.Millisecond,
		"2026-03-01 03:00:00.000-0700":                         0,
		"2026-03-01 12:00:00+02":                               0,
		"2026-03-01 10:19:32+00:19:32":                         0,
		"2026-03-01 10:00:00 UTC":                              0,
		"2026-03-01T11:00+01:00[Europe/Paris]":                 0,
		"2026-03-01T10:00:00.1234560Z":                         123456 * time.Microsecond,
		"2026-03-01T10:00:00,5Z":                               500 * time.Millisecond,
		"20260301T100000Z":                                     0,
		"2026/03/01 11:00:00 +0100":                            0,
		"Sun, 01 Mar 2026 10:00:00 GMT":                        0,
		"Sun Mar 01 2026 11:00:00 GMT+0100 (Central European)": 0,
		"Sun Mar  1 10:00:00 UTC 2026":                         0,
		"Sun Mar 1 05:00:00 2026 -0500":                        0,
	} {
		stored, ok := timetext.Stored(text)
		Equal(t, []any{text, stored.UTC(), ok}, []any{text, ten.Add(after), true})
		Equal(t, Must(timetext.Given(text)), ten.Add(after))
	}
}

func TestOnlyAStoredTimeMayLackAZone(t *testing.T) {
	for text, want := range map[string]time.Time{
		"2026-03-01 10:00:00": ten, "2026-03-01T10:00:00.000": ten, "2026-03-01 10:00": ten, "2026-03-01": ten.Add(-10 * time.Hour),
	} {
		stored, _ := timetext.Stored(text)
		Equal(t, stored.UTC(), want)
		Refused(t, Err(timetext.Given(text)), "no time zone")
	}
}

func TestAnAmbiguousTimeIsRefused(t *testing.T) {
	for _, text := range []string{
		"2026-03-01 10:00:00 EST", "01/03/2026 10:00:00Z", "2026-02-30T10:00:00Z", "2026-03-01 25:00:00", "", "1772359200",
		"2026-03-01T10:00:00[Europe/Paris]", "2026-03-01 10:00:00 (PST)", "0044-03-15 10:00:00+00 BC",
	} {
		_, ok := timetext.Stored(text)
		Equal(t, []any{text, ok}, []any{text, false})
	}
	Refused(t, Err(timetext.Given("20260301")), "could be a date")
	Refused(t, Err(timetext.Given("202603011000")), "could be a date")
	Refused(t, Err(timetext.Given("1772359200000")), "milliseconds")
	Equal(t, Must(timetext.Given("1772359200.5")), ten.Add(500*time.Millisecond))
	Equal(t, Must(timetext.Given("20260301.0")).Unix(), 20260301)
}
