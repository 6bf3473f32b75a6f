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
	// beforeDelegation is for a tool that runs a subagent, whose events look just like its parent's.
	beforeDelegation
	afterTool
	atEndOfTurn
	atStartOfSubagent
	atEndOfSubagent
	atEnd
)

// hookPoint is an entry in a coding agent's settings.
type hookPoint struct {
	moment moment
	event  string
	tools  []string // or nil for all
	// timeout is in the agent's own unit, where the default is too short.
	timeout int
}

// codingAgent is a program that runs hooks.
type codingAgent struct {
	name     string // of its command
	settings string // the file that lists its hooks, from the top of a worktree
	hooks    []hookPoint
	// editedFiles returns the paths that a tool is about to edit.
	editedFiles func(e hookEvent) ([]string, error)
	// refusal says why the agent would not run the hooks of a worktree, or is "".
	refusal func(l launch) string
	// permission says how to let the model run agent-bus, and commit its work, with no person to agree.
	permission string
}

var codingAgents = []codingAgent{{
	name: "claude", settings: ".claude/settings.json", editedFiles: namedFile, refusal: claudesRefusal,
	permission: "start it with --allowedTools 'Bash(agent-bus *)' 'Bash(git add *)' 'Bash(git commit *)' 'Bash(git merge *)'",
	hooks: []hookPoint{
		{moment: atStart, event: "SessionStart"},
		{moment: atPrompt, event: "UserPromptSubmit"},
		{moment: beforeEdit, event: "PreToolUse", tools: []string{"Edit", "MultiEdit", "Write", "NotebookEdit"}},
		{moment: afterTool, event: "PostToolUse"},
		{moment: afterTool, event: "PostToolUseFailure"},
		{moment: atEndOfTurn, event: "Stop"},
		{moment: atStartOfSubagent, event: "SubagentStart"},
		{moment: atEndOfSubagent, event: "SubagentStop"},
		{moment: atEnd, event: "SessionEnd", timeout: 10},
	},
}, {
	name: "gemini", settings: ".gemini/settings.json", editedFiles: fileAsGeminiReads, refusal: geminisRefusal,
	permission: "start it with --allowed-tools 'run_shell_command(agent-bus),run_shell_command(git add)," +
		"run_shell_command(git commit),run_shell_command(git merge)'",
	hooks: []hookPoint{
		{moment: atStart, event: "SessionStart"},
		{moment: atPrompt, event: "BeforeAgent"},
		{moment: beforeEdit, event: "BeforeTool", tools: []string{"replace", "write_file"}},
		{moment: beforeDelegation, event: "BeforeTool", tools: []string{"invoke_agent"}},
		{moment: afterTool, event: "AfterTool"},
		{moment: atEndOfTurn, event: "AfterAgent"},
		{moment: atEnd, event: "SessionEnd"},
	},
}, {
	name: "codex", settings: ".codex/hooks.json", editedFiles: patchedFiles, refusal: codexsRefusal,
	permission: `put prefix_rule(pattern=["agent-bus", ["send", "release", "claim", "who", "wait", "inbox"]], decision="allow") ` +
		`and prefix_rule(pattern=["git", ["add", "commit", "merge"]], decision="allow") in ~/.codex/rules/bus.rules, each on a line`,
	hooks: []hookPoint{
		{moment: atStart, event: "SessionStart"},
		{moment: atPrompt, event: "UserPromptSubmit"},
		{moment: beforeEdit, event: "PreToolUse", tools: []string{"apply_patch"}},
		{moment: afterTool, event: "PostToolUse"},
		{moment: atEndOfTurn, event: "Stop"},
		{moment: atEndOfSubagent, event: "SubagentStop"},
		{moment: atEnd, event: "SessionEnd", timeout: 3},
	},
}}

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
		i := slices.IndexFunc(agent.hooks, func(h hookPoint) bool {
			return h.event == e.Name && (h.tools == nil || slices.Contains(h.tools, e.Tool))
		})
		if i < 0 {
			continue
		}
		e.moment = agent.hooks[i].moment
		if e.moment != beforeEdit {
			return true, nil
		}
		e.files, err = agent.editedFiles(*e)
		if err == nil && len(e.files) == 0 {
			err = fmt.Errorf("the input of %s names no file, so nothing was claimed", e.Tool)
		}
		return err == nil, err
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
