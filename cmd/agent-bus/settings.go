package main

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tailscale/hujson"
)

// settings is a coding agent's settings file. Whatever is not added to keeps its order, its spacing and its comments.
type settings struct {
	root    hujson.Value
	lineEnd string
}

// guardedCommand is silent for a teammate who lacks agent-bus, and warns one who has given the agent a name. It has
// no $, which Gemini CLI would expand as it reads its settings.
const guardedCommand = "if command -v agent-bus >/dev/null; then " + hookCommand +
	"; elif printenv AGENT_BUS_AS | grep -q .; then echo agent-bus is not on the PATH >&2; exit 1; fi"

// editSettings lets a function change a file's hooks.
func editSettings(path string, change func(*settings, *edit) error) (edit, error) {
	text, err := readIfAny(path)
	if err != nil {
		return edit{}, err
	}
	e := edit{Path: path, Added: []string{}, mode: 0o666}
	s, err := parseSettings(text)
	if err == nil {
		e.installed = mentionsHook(&s.root)
		err = change(s, &e)
	}
	if err != nil {
		return edit{}, fmt.Errorf("%s: %w; correct it, as JSON in UTF-8. Nothing was changed", path, err)
	}
	e.content = s.root.Pack()
	e.isEmpty = strings.ReplaceAll(string(e.content), "\r", "") == emptySettings
	return e, nil
}

// planSettings adds the hook to each event that does not run it yet.
func planSettings(agent codingAgent, path string) (edit, error) {
	return editSettings(path, func(s *settings, e *edit) error {
		for _, point := range agent.hooks {
			added, err := s.addHook(point)
			if err != nil {
				return err
			}
			if added && !slices.Contains(e.Added, point.event) {
				e.Added = append(e.Added, point.event)
			}
		}
		if literalAt(&s.root, "/disableAllHooks") == "true" || literalAt(&s.root, "/hooksConfig/enabled") == "false" {
			e.warning = fmt.Sprintf(turnsHooksOff, path)
		}
		return nil
	})
}

// emptySettings is what the hooks are added to where there is no file.
const emptySettings = "{\n}\n"

func parseSettings(text []byte) (*settings, error) {
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	if len(bytes.TrimSpace(text)) == 0 {
		text = []byte(emptySettings)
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
	return mentionsHook(entry) && !slices.ContainsFunc(tools, misses)
}

func mentionsHook(within *hujson.Value) bool {
	for value := range within.All() {
		if strings.Contains(literalAt(value, ""), hookCommand) {
			return true
		}
	}
	return false
}

// addHook adds an entry to the list of an event, unless one there runs the hook.
func (s *settings) addHook(point hookPoint) (changed bool, err error) {
	event, tools := point.event, point.tools
	hooks, err := s.member(&s.root, "hooks", &hujson.Object{AfterExtra: s.indent(1)}, 1)
	if err != nil {
		return false, err
	}
	entries, err := s.member(hooks, event, &hujson.Array{AfterExtra: s.indent(2)}, 2)
	if err != nil {
		return false, err
	}
	list, isList := entries.Value.(*hujson.Array)
	if !isList {
		return false, fmt.Errorf("hooks.%s is not a list", event)
	}
	var matcher, timeout string
	if tools != nil {
		matcher = fmt.Sprintf(`"matcher": %q, `, strings.Join(tools, "|"))
	}
	if point.timeout > 0 {
		timeout = fmt.Sprintf(`, "timeout": %d`, point.timeout)
	}
	changed = guardCommands(entries)
	if slices.ContainsFunc(list.Elements, func(entry hujson.Value) bool { return runsHook(&entry, tools) }) {
		return changed, nil
	}
	value, err := hujson.Parse(fmt.Appendf(nil, `{%s"hooks": [{"type": "command", "command": %q%s}]}`, matcher, guardedCommand, timeout))
	value.BeforeExtra = s.newLine(&list.AfterExtra, 3)
	list.Elements = append(list.Elements, value)
	return true, err
}

// guardCommands replaces the bare command, which earlier releases install, and reports whether it found any.
func guardCommands(within *hujson.Value) (found bool) {
	for value := range within.All() {
		if literalAt(value, "") == hookCommand {
			value.Value = hujson.Literal(strconv.Quote(guardedCommand))
			found = true
		}
	}
	return found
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

// newLine returns what goes before a new last item, given what came before the closing bracket. It takes over any
// comments from there, since they are about the item before.
func (s *settings) newLine(beforeClosing *hujson.Extra, depth int) hujson.Extra {
	comments := withoutLastSpace(*beforeClosing)
	*beforeClosing = (*beforeClosing)[len(comments):]
	return slices.Concat(comments, s.indent(depth))
}

func (s *settings) indent(depth int) hujson.Extra {
	return []byte(s.lineEnd + strings.Repeat("  ", depth))
}

func withoutLastSpace(extra hujson.Extra) hujson.Extra { return bytes.TrimRight(extra, " \t\r\n") }
