package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/refold/refold/bus"
	"github.com/refold/refold/capability"
	"github.com/refold/refold/internal/cli"
)

const shownTime = "2006-01-02 15:04:05 MST"

// when writes a time for people, who see every one in their own zone.
func when(t time.Time) string { return t.Local().Format(shownTime) }

func leaseEnd(until time.Time) string {
	if until.IsZero() {
		return timeLeft(until)
	}
	return when(until) + " (" + timeLeft(until) + ")"
}

func timeLeft(until time.Time) string {
	switch left := time.Until(until); {
	case until.IsZero():
		return "no end"
	case left <= 0:
		return "ended"
	default:
		return roughly(left) + " left"
	}
}

// roughly writes a duration in its largest unit or two.
func roughly(d time.Duration) string {
	const day = 24 * time.Hour
	switch d = max(d, 0); {
	case d < time.Minute:
		return d.Round(time.Second).String()
	case d < 2*day:
		return strings.TrimSuffix(d.Round(time.Minute).String(), "0s")
	}
	return fmt.Sprintf("%dd", d/day)
}

// withLeaseEnds rewrites, for people, the ends of some leases in the text of an error.
func withLeaseEnds(message string, holders ...bus.Holder) string {
	var pairs []string
	for _, h := range holders {
		pairs = append(pairs, "until "+h.Until.Format(time.RFC3339), "until "+leaseEnd(h.Until))
	}
	return strings.NewReplacer(pairs...).Replace(message)
}

// parseSince takes how long ago, or a time. One with no zone is local, as those that are shown are.
func parseSince(text string) (time.Time, error) {
	if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
		return time.Now().Add(-ago), nil
	}
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil && strings.HasSuffix(text, "d") {
		return time.Now().AddDate(0, 0, -int(days)), nil
	}
	for _, layout := range []string{time.DateOnly, time.DateTime, "2006-01-02 15:04", shownTime} {
		if since, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return since, nil
		}
	}
	since, err := capability.ParseTime(text)
	if err != nil || since.Year() == 1970 {
		return time.Time{}, cli.Usage("--since %q is neither how long ago, as in 90m or 2d, nor a time, as in 2026-03-01 10:00", text)
	}
	return since, nil
}
