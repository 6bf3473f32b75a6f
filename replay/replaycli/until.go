package replaycli

import (
	"regexp"
	"time"

	"github.com/spf13/pflag"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/internal/cli"
)

// until is the flags --until and --until-time, which cut history short.
type until struct {
	seq  int64
	time string
}

// addFlags adds them as flags that go with another.
func (u *until) addFlags(flags *pflag.FlagSet, with string) {
	flags.Int64Var(&u.seq, "until", 0, "with "+with+": stop after `SEQ`")
	flags.StringVar(&u.time, "until-time", "", "with "+with+": stop before the first record later than `TIME`")
}

// read returns nil, or the zero time, for a flag that was not given.
func (u *until) read(flags *pflag.FlagSet) (seq *int64, at time.Time, err error) {
	if flags.Changed("until") {
		seq = &u.seq
	}
	if flags.Changed("until-time") {
		at, err = parseTime(u.time)
	}
	return seq, at, err
}

// shortDate matches 2026, 202603 and 260301, which no one means as seconds since 1970.
var shortDate = regexp.MustCompile(`^((19|20)\d\d(0[1-9]|1[0-2])?|\d\d(0[1-9]|1[0-2])[0-3]\d)$`)

func parseTime(text string) (time.Time, error) {
	if shortDate.MatchString(text) {
		return time.Time{}, cli.Usage("--until-time %q could be a date or seconds since 1970; write it as 2026-03-01T10:00:00Z", text)
	}
	t, err := capability.ParseTime(text)
	if err != nil {
		return time.Time{}, cli.Usage("--until-time %v", err)
	}
	return t, nil
}
