package replaycli

import (
	"errors"
	"regexp"
	"strconv"
	"strings"

	"github.com/refold/refold/replay"
)

// seqList is the value of a flag that takes seqs and ranges of them, as in 7,20-29.
type seqList struct {
	seqs   *[]int64
	ranges *[]replay.SeqRange
	given  []string
}

// An adopted log may have negative positions.
var seqRange = regexp.MustCompile(`^(-?\d+)-(-?\d+)$`)

func (l *seqList) Type() string   { return "seqs" }
func (l *seqList) String() string { return strings.Join(l.given, ",") }

func (l *seqList) Set(text string) error {
	l.given = append(l.given, text)
	for item := range strings.SplitSeq(text, ",") {
		if err := l.add(strings.TrimSpace(item)); err != nil {
			return err
		}
	}
	return nil
}

func (l *seqList) add(item string) error {
	if seq, err := strconv.ParseInt(item, 10, 64); err == nil {
		*l.seqs = append(*l.seqs, seq)
		return nil
	}
	ends := seqRange.FindStringSubmatch(item)
	if ends == nil {
		return errors.New("give seqs and ranges, as in 7,20-29")
	}
	first, firstErr := strconv.ParseInt(ends[1], 10, 64)
	last, lastErr := strconv.ParseInt(ends[2], 10, 64)
	if firstErr != nil || lastErr != nil || first > last {
		return errors.New("a range goes from a lower seq to a higher one, as in 20-29")
	}
	*l.ranges = append(*l.ranges, replay.SeqRange{First: first, Last: last})
	return nil
}
