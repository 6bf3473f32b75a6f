package bus

import (
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// The limits of a record.
const (
	maxText       = 16 << 20
	maxRecipients = 10_000
	maxName       = 128
	maxID         = 1024 // also for a key and a resource
	maxResources  = 32
	maxListed     = 1_000_000 // answers, or resources in a release, as imported
	maxRecord     = 128 << 20 // as imported
)

func checkText(field, text string, limit int, limitName string) error {
	switch {
	case len(text) > limit:
		return invalid(field, "it has %d bytes, over the limit of %s", len(text), limitName)
	case !utf8.ValidString(text):
		return invalid(field, "it is not UTF-8; convert it, or send a path to it")
	case strings.IndexByte(text, 0) >= 0:
		return invalid(field, "it holds a NUL character, which text cannot")
	}
	return nil
}

func checkID(field, id string) error {
	return checkText(field, id, maxID, "1,024 bytes for a key, an id or a resource")
}

// fold gives text the form in which names are compared.
func fold(text string) string { return norm.NFC.String(strings.ToLower(norm.NFC.String(text))) }

// Marks count as letters, since some scripts cannot be written without them.
func isWord(r rune) bool {
	return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) || r >= utf8.RuneSelf && unicode.IsMark(r)
}

func inName(r rune) bool { return isWord(r) || r == '-' || r == '.' || r == '/' || r == '\'' }

// targetName normalises the name of an agent or a channel.
func targetName(field, name string) (string, error) {
	name = fold(strings.TrimSpace(name))
	if err := checkText(field, name, maxName, "128 bytes for a name"); err != nil {
		return "", err
	}
	bare := strings.TrimPrefix(name, "#")
	if bare == "" {
		return "", invalid(field, "a name is required")
	}
	for _, r := range bare {
		if !inName(r) {
			return "", invalid(field, "the name %q holds %q; use letters, digits and _ - . / '", name, r)
		}
	}
	return name, nil
}

// AgentName returns a name as the bus stores it, or an [InvalidError].
func AgentName(name string) (string, error) { return agentName("agent", name) }

func agentName(field, name string) (string, error) {
	name, err := targetName(field, name)
	if err == nil && isChannel(name) {
		return "", invalid(field, "%s is a channel, and this must be an agent", name)
	}
	return name, err
}

func channelName(field, name string) (string, error) {
	name, err := targetName(field, name)
	if err == nil && !isChannel(name) {
		return "", invalid(field, "%s is an agent; a channel starts with #, which a shell needs quoted: '#%[1]s'", name)
	}
	return name, err
}

func resourceName(field, name string) (string, error) {
	if strings.TrimSpace(name) == "" {
		return "", invalid(field, "a resource cannot be blank")
	}
	name = path.Clean(norm.NFC.String(name))
	return name, checkID(field, name)
}

// each normalises a list, and drops repeats. It keeps nil apart from empty.
func each(field string, list []string, normalise func(field, name string) (string, error)) ([]string, error) {
	list = slices.Clone(list)
	for i, name := range list {
		var err error
		list[i], err = normalise(field, name)
		if err != nil {
			return nil, err
		}
	}
	return distinct(list), nil
}

// distinct drops repeats in place, keeping the order.
func distinct[T comparable](list []T) []T {
	if len(list) < 2 {
		return list
	}
	seen := make(map[T]struct{}, len(list))
	return slices.DeleteFunc(list, func(item T) bool {
		_, repeated := seen[item]
		seen[item] = struct{}{}
		return repeated
	})
}

// mentioned returns the recipients whose whole name follows an @ in text.
func mentioned(text string, recipients []string) []string {
	if !strings.Contains(text, "@") {
		return []string{}
	}
	named := make(map[string]bool, len(recipients))
	for _, name := range recipients {
		named[name] = false
	}
	for rest := fold(text); ; {
		before, after, found := strings.Cut(rest, "@")
		if !found {
			break
		}
		if last, _ := utf8.DecodeLastRuneInString(before); !isSpacedWord(last) {
			// A name may hold . / and ', so one @ can end in several places.
			for end, r := range after[:min(len(after), maxName+utf8.UTFMax)] + " " {
				if _, is := named[after[:end]]; is && endsName(after[:end], after[end:]) {
					named[after[:end]] = true
				}
				if !inName(r) {
					break
				}
			}
		}
		rest = after
	}
	return slices.DeleteFunc(append([]string{}, recipients...), func(name string) bool { return !named[name] })
}

// endsName reports whether a name can end where rest begins. In a script with no spaces
// it may touch the next word, unless it ends in that script itself.
func endsName(name, rest string) bool {
	continues := isSpacedWord
	if last, _ := utf8.DecodeLastRuneInString(name); isUnspaced(last) {
		continues = isWord
	}
	next, size := utf8.DecodeRuneInString(rest)
	if next == '.' || next == '/' {
		then, _ := utf8.DecodeRuneInString(rest[size:])
		return !continues(then)
	}
	return next != '-' && !continues(next)
}

// isUnspaced reports whether a character is of a script that puts no space before or
// after a name.
func isUnspaced(r rune) bool {
	inKanaBlocks := r >= 0x3040 && r <= 0x30ff // These also hold marks that the two kanas share.
	return inKanaBlocks || unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai)
}

func isSpacedWord(r rune) bool { return isWord(r) && !isUnspaced(r) }
