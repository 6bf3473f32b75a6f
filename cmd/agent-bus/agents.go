package main

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// This file is the table of coding agents, and how each names the files that it edits. trust.go says how each
// decides to run hooks.

// moment is a point in a session at which a hook has work to do.
type moment int

const (
	atStart moment = iota
	atPrompt
	beforeEdit
	afterTool
	atEndOfTurn
	atEndOfSubagent
	atEnd
	moments // counts them
)

// codingAgent is a program that runs hooks.
type codingAgent struct {
	name     string // of its command
	settings string // the file that lists its hooks, from the top of a worktree
	events   [moments]string
	// endTimeout is for the hook at the end of a session, in the agent's own unit, if the default is too short.
	endTimeout int

	editTools []string
	// editedFiles returns the paths that one of those tools is given.
	editedFiles func(e hookEvent) ([]string, error)

	// refusal says why the agent would not run the hooks of a worktree, or is "".
	refusal func(l launch) string
}

var claudesEvents = [moments]string{"SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop", "SubagentStop", "SessionEnd"}

var codingAgents = []codingAgent{
	{
		name: "claude", settings: ".claude/settings.json", events: claudesEvents, endTimeout: 10,
		editTools: []string{"Edit", "MultiEdit", "Write", "NotebookEdit"}, editedFiles: namedFile, refusal: claudesRefusal,
	},
	{
		name: "gemini", settings: ".gemini/settings.json",
		events:    [moments]string{"SessionStart", "BeforeAgent", "BeforeTool", "AfterTool", "AfterAgent", "", "SessionEnd"},
		editTools: []string{"replace", "write_file"}, editedFiles: fileAsGeminiReads, refusal: geminisRefusal,
	},
	{
		name: "codex", settings: ".codex/hooks.json", events: claudesEvents, endTimeout: 3,
		editTools: []string{"apply_patch"}, editedFiles: patchedFiles, refusal: codexsRefusal,
	},
}

func agentNamed(name string) (codingAgent, bool) {
	i := slices.IndexFunc(codingAgents, func(c codingAgent) bool { return c.name == name })
	return codingAgents[max(i, 0)], i >= 0
}

// hookEvent is what a coding agent writes to a hook's standard input.
type hookEvent struct {
	Name     string `json:"hook_event_name"`
	Dir      string `json:"cwd"`
	Session  string `json:"session_id"`
	Subagent string `json:"agent_id"` // within that session, or ""
	Source   string `json:"source"`   // of a start: startup, resume, clear or compact
	Tool     string `json:"tool_name"`
	// Input has a form that depends on the tool.
	Input json.RawMessage `json:"tool_input"`
	// Prolonged says that a hook has kept this turn from ending once already.
	Prolonged bool `json:"stop_hook_active"`

	moment moment
	files  []string // that are about to be edited, as absolute paths
}

// interpret finds the event's moment and its files, and reports whether a hook has any work to do.
func (e *hookEvent) interpret() (wanted bool, err error) {
	for _, agent := range codingAgents {
		e.moment = moment(slices.Index(agent.events[:], e.Name))
		if e.moment == beforeEdit && slices.Contains(agent.editTools, e.Tool) {
			e.files, err = agent.editedFiles(*e)
			if err == nil && len(e.files) == 0 {
				err = fmt.Errorf("the input of %s names no file, so nothing was claimed", e.Tool)
			}
			return err == nil, err
		}
		if e.Name != "" && e.moment >= 0 && e.moment != beforeEdit {
			return true, nil
		}
	}
	return false, nil
}

// argument returns some text that the tool is given, or "".
func (e hookEvent) argument(name string) (text string) {
	var input map[string]json.RawMessage
	_ = json.Unmarshal(e.Input, &input) // Input of another form has no such text.
	_ = json.Unmarshal(input[name], &text)
	return text
}

// resolve does not clean a path, since .. must follow links.
func (e hookEvent) resolve(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return absolute(e.Dir) + string(filepath.Separator) + path
}

func namedFile(e hookEvent) ([]string, error) {
	for _, name := range []string{"file_path", "notebook_path"} {
		if path := e.argument(name); path != "" {
			return []string{e.resolve(path)}, nil
		}
	}
	return nil, nil
}

// fileAsGeminiReads allows for Gemini CLI, which corrects a path only after the hook has seen it: it undoes
// % escapes, drops a leading @, and searches the project for a file to replace text in.
func fileAsGeminiReads(e hookEvent) ([]string, error) {
	given := e.argument("file_path")
	if given == "" {
		return nil, nil
	}
	path := e.resolve(given)
	if unescaped, err := url.PathUnescape(path); err == nil {
		path = unescaped
	}
	if _, err := os.Stat(path); err != nil && !filepath.IsAbs(given) && (e.Tool == "replace" || strings.HasPrefix(given, "@")) {
		return nil, block("it is unclear which file %q is, so it cannot be claimed; give its absolute path", given)
	}
	return []string{path}, nil
}

var patchHeading = regexp.MustCompile(`(?m)^[ \t]*\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.*\S)`)

func patchedFiles(e hookEvent) (files []string, _ error) {
	for _, heading := range patchHeading.FindAllStringSubmatch(e.argument("command"), -1) {
		files = append(files, e.resolve(heading[1]))
	}
	return files, nil
}
