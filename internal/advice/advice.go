// Package advice words the next step that an error recommends. The library speaks of its
// own API, and a command turns that into a command line that can be pasted.
package advice

import (
	"fmt"
	"regexp"
	"strconv"
)

// The steps that need no detail.
const (
	RebuildStale = "call Store.Rebuild with IfStale"
	Copy         = "call Store.Copy"
)

// Rebuild advises rebuilding one projection.
func Rebuild(projection string) string {
	return fmt.Sprintf("call Store.Rebuild with Only %q", projection)
}

// Drop advises dropping a retired projection.
func Drop(projection string) string { return fmt.Sprintf("call Store.Drop with %q", projection) }

var step = regexp.MustCompile(`call Store\.(Copy|Rebuild with IfStale|Rebuild with Only|Drop with)(?: ("(?:[^"\\]|\\.)*"))?`)

// ForCommand rewrites each step in a message. command renders the rebuild command with a
// flag, and with the projection that the flag takes, or "".
func ForCommand(message string, command func(flag, projection string) string) string {
	flags := map[string]string{"Copy": "--into", "Rebuild with IfStale": "--if-stale", "Rebuild with Only": "--only", "Drop with": "--drop"}
	return step.ReplaceAllStringFunc(message, func(text string) string {
		parts := step.FindStringSubmatch(text)
		projection, _ := strconv.Unquote(parts[2])
		return "run " + command(flags[parts[1]], projection)
	})
}
