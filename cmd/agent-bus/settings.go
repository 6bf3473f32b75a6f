package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// settings is a coding agent's settings file. Whatever is not added to keeps its order, its spacing and its comments.
type settings struct {
	root    hujson.Value
	lineEnd string
}

// planSettings adds the hook to each event that does not run it yet.
func planSettings(agent codingAgent, path string) (edit, error) {
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return edit{}, err
	}
	refuse := func(err error) (edit, error) {
		return edit{}, fmt.Errorf("%s: %w; correct it, as JSON in UTF-8. Nothing was changed", path, err)
	}
	s, err := parseSettings(text)
	if err != nil {
		return refuse(err)
	}
	e := edit{Path: path, Added: []string{}, mode: 0o666}
	for _, event := range []string{sessionStart, agent.prompt, agent.beforeEdit, sessionEnd} {
		var tools []string
		if event == agent.beforeEdit {
			tools = agent.editTools
		}
		added, err := s.addHook(event, tools)
		if err != nil {
			return refuse(err)
		}
		if added {
			e.Added = append(e.Added, event)
		}
	}
	if literalAt(&s.root, "/disableAllHooks") == "true" || literalAt(&s.root, "/hooksConfig/enabled") == "false" {
		e.warning = path + " turns all hooks off, so agents will claim nothing; take that setting out"
	}
	e.content = s.root.Pack()
	return e, nil
}

func parseSettings(text []byte) (*settings, error) {
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	if len(bytes.TrimSpace(text)) == 0 {
		text = []byte("{}\n")
	}
	root, err := hujson.Parse(text)
	s := &settings{root: root, lineEnd: "\n"}
	if bytes.Contains(text, []byte("\r\n")) {
		s.lineEnd = "\r\n"
	}
	return s, err
}

// literalAt returns the text of the string, number or boolean at a JSON pointer, or "".
func literalAt(value *hujson.Value, pointer string) string {
	if found := value.Find(pointer); found != nil {
		if literal, isLiteral := found.Value.(hujson.Literal); isLiteral {
			return literal.String()
		}
	}
	return ""
}

// runsHook reports whether an entry of an event's list runs the hook, and for each of some tools.
func runsHook(entry *hujson.Value, tools []string) bool {
	matcher := literalAt(entry, "/matcher")
	misses := func(tool string) bool {
		matches, _ := regexp.MatchString("^("+matcher+")$", tool)
		return !matches && matcher != "" && matcher != "*"
	}
	for value := range entry.All() {
		if strings.Contains(literalAt(value, ""), hookCommand) {
			return !slices.ContainsFunc(tools, misses)
		}
	}
	return false
}

// addHook adds an entry to an event's list, for some tools or for none, unless one there runs the hook.
func (s *settings) addHook(event string, tools []string) (added bool, err error) {
	hooks, err := s.member(&s.root, "hooks", &hujson.Object{}, 1)
	if err != nil {
		return false, err
	}
	entries, err := s.member(hooks, event, &hujson.Array{}, 2)
	if err != nil {
		return false, err
	}
	list, isList := entries.Value.(*hujson.Array)
	if !isList {
		return false, fmt.Errorf("hooks.%s is not a list", event)
	}
	if slices.ContainsFunc(list.Elements, func(entry hujson.Value) bool { return runsHook(&entry, tools) }) {
		return false, nil
	}
	matcher := ""
	if tools != nil {
		matcher = fmt.Sprintf(`"matcher": %q, `, strings.Join(tools, "|"))
	}
	value, err := hujson.Parse(fmt.Appendf(nil, `{%s"hooks": [{"type": "command", "command": %q}]}`, matcher, hookCommand))
	value.BeforeExtra = s.newLine(&list.AfterExtra, 3)
	list.Elements = append(list.Elements, value)
	return true, err
}

// member returns an object's member, at some depth in the file. If that is missing or null, it becomes empty.
func (s *settings) member(of *hujson.Value, name string, empty hujson.ValueTrimmed, depth int) (*hujson.Value, error) {
	object, isObject := of.Value.(*hujson.Object)
	if !isObject {
		return nil, fmt.Errorf("what should hold %q is not an object", name)
	}
	isOther := func(m hujson.ObjectMember) bool { return literalAt(&m.Name, "") != name }
	switch len(slices.DeleteFunc(slices.Clone(object.Members), isOther)) {
	case 1:
	case 0:
		object.Members = append(object.Members, hujson.ObjectMember{
			Name:  hujson.Value{BeforeExtra: s.newLine(&object.AfterExtra, depth), Value: hujson.String(name)},
			Value: hujson.Value{BeforeExtra: []byte(" "), Value: empty},
		})
	default:
		return nil, fmt.Errorf("%q is there twice", name)
	}
	found := of.Find("/" + name)
	if found.Value.Kind() == 'n' {
		found.Value = empty
	}
	return found, nil
}

// newLine returns what goes before a new last item, given what came before the closing bracket. It
// moves that bracket to a line of its own.
func (s *settings) newLine(beforeClosing *hujson.Extra, depth int) hujson.Extra {
	comments := strings.TrimRight(string(*beforeClosing), " \t\r\n")
	*beforeClosing = []byte(s.lineEnd + strings.Repeat("  ", depth-1))
	return []byte(comments + s.lineEnd + strings.Repeat("  ", depth))
}
