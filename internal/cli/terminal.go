package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/term"
)

// IsTerminal reports whether a person is reading f.
func IsTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// Colour is an SGR code.
type Colour string

// The colours in use.
const (
	Red    Colour = "31"
	Green  Colour = "32"
	Yellow Colour = "33"
)

// Paint colours text, if standard output is a terminal that wants colour.
func (c Colour) Paint(text string) string {
	if os.Getenv("NO_COLOR") != "" || os.Getenv("TERM") == "dumb" || !IsTerminal(os.Stdout) {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

// Printable spells out, as JSON would, the characters that a terminal would act on,
// but for line ends and tabs.
func Printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if r != '\n' && r != '\t' && unicode.IsControl(r) || r >= 0x2028 && r <= 0x202e || r >= 0x2066 && r <= 0x2069 {
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// Line is Printable for text that must stay on its line and in its column.
func Line(text string) string {
	return strings.NewReplacer("\n", `\n`, "\t", `\t`).Replace(Printable(text))
}

// WriteJSON writes a value as one line that is safe on a terminal.
func WriteJSON[T any](w io.Writer, value T) error {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := io.WriteString(w, Printable(line.String()))
	return err
}

// Number writes n with its thousands apart.
func Number(n int64) string {
	if n < 1000 {
		return strconv.FormatInt(n, 10)
	}
	return fmt.Sprintf("%s,%03d", Number(n/1000), n%1000)
}

// Count writes n and a noun that takes an s.
func Count(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Number(n) + " " + noun
}

// Seqs lists seqs as a flag takes them.
func Seqs(seqs []int64) string {
	texts := make([]string, len(seqs))
	for i, seq := range seqs {
		texts[i] = strconv.FormatInt(seq, 10)
	}
	return strings.Join(texts, ",")
}

// SeqRanges lists rising seqs as --skip takes them, with runs as ranges.
func SeqRanges(seqs []int64) string {
	text, _ := listRuns(seqs, len(seqs))
	return text
}

// BriefSeqs is SeqRanges for a person, with only the first few runs.
func BriefSeqs(seqs []int64) string {
	text, left := listRuns(seqs, 10)
	if left > 0 {
		return fmt.Sprintf("%s and %s more", text, Number(int64(left)))
	}
	return text
}

// listRuns lists at most some runs of seqs, and counts the seqs that are left.
func listRuns(seqs []int64, most int) (text string, left int) {
	var parts []string
	for len(seqs) > 0 && len(parts) < most {
		n := 1
		for n < len(seqs) && seqs[n] == seqs[n-1]+1 {
			n++
		}
		if n > 2 {
			parts = append(parts, fmt.Sprintf("%d-%d", seqs[0], seqs[n-1]))
		} else {
			parts = append(parts, Seqs(seqs[:n]))
		}
		seqs = seqs[n:]
	}
	return strings.Join(parts, ","), len(seqs)
}
