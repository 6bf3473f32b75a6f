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
	b.WriteString("log(\n    name = \"events\",\n")
	for _, argument := range [][2]string{
		{"source", l.source}, {"position", l.position}, {"kind", l.kind}, {"time", l.time}, {"time_unit", l.timeUnit},
		{"data", l.data}, {"where", l.where}, {"sequence", l.sequence},
	} {
		if argument[1] != "" {
			fmt.Fprintf(&b, "    %s = %s,\n", argument[0], quote(argument[1]))
		}
	}
	if l.ordered {
		b.WriteString("    ordered = True,\n")
	}
	if l.stream != "" {
		fmt.Fprintf(&b, "    columns = {\"stream\": %s},\n", quote(l.stream))
	}
	fmt.Fprintf(&b, firstProjection, s.freeName("kind_counts"))
	for _, kind := range s.kinds {
		fmt.Fprintf(&b, "    %s: count,  # %s\n", quote(kind.name), inComment(kind.describe()))
	}
	return b.String() + "})\n"
}

const firstProjection = `    ignore = "*",
)

# This first projection counts the records of each kind. Put tables and handlers of your own in its place.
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
