package bus

import (
	"slices"
	"strings"
)

// A resource with a * in it is a pattern. A * stands for any characters within one part of a path.
// A whole part of ** stands for any number of parts, or at the end for at least one.

func isPattern(resource string) bool { return strings.Contains(resource, "*") }

// overlap reports whether some path is covered by both of two resources.
func overlap(a, b string) bool {
	if !isPattern(a) && !isPattern(b) {
		return a == b
	}
	return meet(pathParts(a), pathParts(b), "**", func(x, y string) bool {
		return meet([]byte(x), []byte(y), '*', func(c, d byte) bool { return c == d })
	})
}

func pathParts(resource string) []string {
	parts := strings.Split(resource, "/")
	if last := len(parts) - 1; parts[last] == "**" {
		return slices.Insert(parts, last, "*")
	}
	return parts
}

// meet reports whether two sequences can stand for the same one. In each, star stands for any run of
// items, and agree says whether two other items can stand for the same one.
func meet[T comparable](a, b []T, star T, agree func(x, y T) bool) bool {
	// rest[j] says whether a[i+1:] meets b[j:], and row[j] whether a[i:] does.
	rest, row := make([]bool, len(b)+1), make([]bool, len(b)+1)
	for i := len(a); i >= 0; i-- {
		for j := len(b); j >= 0; j-- {
			moreA, moreB := i < len(a), j < len(b)
			switch {
			case moreA && a[i] == star, moreB && b[j] == star:
				// Either the star has ended, or it takes in the other's next item.
				row[j] = moreA && rest[j] || moreB && row[j+1]
			case moreA && moreB:
				row[j] = rest[j+1] && agree(a[i], b[j])
			default:
				row[j] = !moreA && !moreB
			}
		}
		rest, row = row, rest
	}
	return rest[0]
}

// rivalPrefixes returns, in order, the ways in which another resource can start if it overlaps this
// one. Up to the first * of either, the two must be the same.
func rivalPrefixes(resource string) []string {
	literal, _, hasStar := strings.Cut(resource, "*")
	var prefixes []string
	for i := range literal {
		prefixes = append(prefixes, literal[:i]+"*")
	}
	if hasStar {
		prefixes = append(prefixes, literal)
	} else {
		prefixes = append(prefixes, literal+"*")
	}
	slices.Sort(prefixes)
	return prefixes
}

// folderBeyond returns the folder of another resource, if all that is under it is too deep for this
// one to cover. Otherwise it returns "".
func folderBeyond(resource, other string) string {
	if strings.Contains(resource, "**") {
		return ""
	}
	depth := strings.Count(resource, "/") + 1
	parts := strings.SplitN(other, "/", depth+1)
	if len(parts) <= depth || slices.Contains(parts[:depth], "**") {
		return ""
	}
	return strings.Join(parts[:depth], "/")
}
