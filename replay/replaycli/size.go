package replaycli

import (
	"errors"
	"math"
	"strings"

	"github.com/dustin/go-humanize"
)

// size is a flag that takes a number of bytes with its unit. It is 0 until it is set.
type size int64

func (s *size) Set(text string) error {
	bytes, err := humanize.ParseBytes(text)
	// A bare number is refused since people mean megabytes by it, and a comma since it may be a decimal one.
	if err != nil || bytes == 0 || bytes > math.MaxInt64 || strings.Trim(text, "0123456789. ") == "" || strings.Contains(text, ",") {
		return errors.New("give a size above zero with its unit, such as 512MiB or 1.5GB")
	}
	*s = size(bytes)
	return nil
}

func (s *size) String() string {
	if *s == 0 {
		return ""
	}
	return humanize.IBytes(uint64(*s))
}

func (*size) Type() string { return "size" }
