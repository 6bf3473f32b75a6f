package schemafile

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.starlark.net/syntax"

	"github.com/refold/refold/internal/backend"
)

// file renders a survey as a schema file. Whatever came from the database is quoted, in comments too.
func (s *survey) file() string {
	var b strings.Builder
	l := &s.layout
	if l.store != "" {
		fmt.Fprintf(&b, "# This log has the layout of %s.\n", l.store)
	} else {
		b.WriteString("# This log has no layout that refold knows, so this is a guess from the names of its columns. Check it.\n")
	}
	for _, note := range s.notes {
		b.WriteString("# " + inComment(note) + "\n")
	}
	b.WriteString("log(\n    name = \"events\",  # Give each schema file its own. Those with one name share their projections and skips.\n")
	for _, argument := range [][2]string{
		{"source", l.source}, {"position", l.position}, {"kind", l.kind}, {"time", l.time}, {"time_unit", l.timeUnit},
		{"data", l.data}, {"where", l.where()}, {"sequence", l.sequence},
	} {
		if argument[1] != "" {
			fmt.Fprintf(&b, "    %s = %s,\n", argument[0], quote(argument[1]))
		}
	}
	if l.ordered {
		b.WriteString("    ordered = True,\n")
	}
	columns := ""
	if l.stream != "" {
		columns = `"stream": ` + quote(l.stream)
	}
	fmt.Fprintf(&b, "    columns = {%s},  # Add a name and its SQL for each other column that handlers or a worker read.\n", columns)
	b.WriteString("    decimals = False,  # Set this if the JSON has amounts such as 15.98, which a float would round.\n")
	ignore := "[]"
	if len(s.kinds) == maxKinds {
		ignore = `"*"` // Not all of them are listed.
	}
	fmt.Fprintf(&b, firstProjection, ignore, s.freeName("kind_counts"))
	for _, kind := range s.kinds {
		fmt.Fprintf(&b, "    %s: count,  # %s\n", quote(kind.name), inComment(kind.describe()))
	}
	return b.String() + "})\n"
}

const firstProjection = `    ignore = %s,  # A kind that is neither handled nor listed here stops a replay, so that none goes unnoticed.
)

# This first projection counts the records of each kind. Put tables and handlers of your own in its place.
# To check a table that your program keeps, declare it with external = True, and run replay-and-compare.
# If a projector fills it in the background, add through = "SELECT ...", for the last position that it has folded.
#
# Your own code can stand in for the handlers, as a worker. Put lines like these in place of all that follows:
#   orders = table("orders", key = {"id": "text"}, columns = {"status": "text", "cents": "int"}, external = True)
#   projection("orders", tables = [orders], worker = True)
# Then add --worker "node worker.mjs" to the command. replay-and-compare --helper node, or python, prints the rest.
# If a query over the log gives the rows, give the table expect = "SELECT ...", and no projection.
counts = table("%s", key = {"kind": "text"}, columns = {"records": "int", "last_seq": "int"})

def count(e):
    row = counts.get(e.kind) or {"kind": e.kind, "records": 0}
    row["records"] += 1
    row["last_seq"] = e.seq
    counts.put(row)

projection("counts", tables = [counts], on = {
`

func (k *surveyedKind) describe() string {
	text := fmt.Sprint(k.records, " in the log")
	if len(k.members) > 0 {
		text += "; e.data has " + strings.Join(slices.Sorted(maps.Keys(k.members)), ", ")
	}
	return text
}

// freeName returns a name that no table has yet.
func (s *survey) freeName(wanted string) string {
	name := wanted
	for n := 2; slices.ContainsFunc(s.sources, func(source string) bool { return strings.EqualFold(plainTableName(source), name) }); n++ {
		name = wanted + "_" + strconv.Itoa(n)
	}
	return name
}

func quote(text string) string {
	if backend.IsPlainText(text) && strings.Contains(text, `"`) && !strings.ContainsAny(text, `'\`) {
		return "'" + text + "'"
	}
	return syntax.Quote(text, false)
}

func inComment(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return '?'
		}
		return r
	}, text)
}
