package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/BurntSushi/toml"
	"github.com/tailscale/hujson"
)

// Each coding agent skips hooks in silence under some conditions. This file reads their settings to foresee that, and
// never changes them: trust is the user's to give.

// launch is a coding agent that is about to start at the top of a worktree.
type launch struct {
	repository gitRepository
	hooks      []hookPoint
	args       []string
}

// find returns the first part of the command line that matches an expression, or "".
func (l launch) find(expression string) string {
	return regexp.MustCompile(expression).FindString(strings.Join(l.args, " "))
}

func (l launch) file(name string) string { return filepath.Join(l.repository.worktree, name) }

func inHome(name string) string {
	home, _ := os.UserHomeDir()
	return filepath.Join(home, name)
}

// setting returns the first value that some files have at a JSON pointer, and that file. It passes over one that cannot be read.
func setting(pointer string, files ...string) (value *hujson.Value, file string) {
	for _, file := range files {
		text, _ := os.ReadFile(file)
		if s, err := parseSettings(text); err == nil && s.root.Find(pointer) != nil {
			return s.root.Find(pointer), file
		}
	}
	return &hujson.Value{Value: hujson.Literal("null")}, ""
}

const turnsHooksOff = "%s turns all hooks off, so agents will claim nothing; take that setting out"

// claudesRefusal need not look at trust, since Claude Code asks for that before it starts.
func claudesRefusal(l launch) string {
	if flag := l.find(`--(bare|safe-mode)\b|disableAllHooks\W+true`); flag != "" {
		return fmt.Sprintf(turnsHooksOff, flag)
	}
	if flag := l.find(`--setting-sources[ =]\S*`); flag != "" && !strings.Contains(flag, "project") {
		return fmt.Sprintf(turnsHooksOff, flag)
	}
	for _, variable := range []string{"CLAUDE_CODE_SAFE_MODE", "CLAUDE_CODE_SIMPLE"} {
		if on, _ := strconv.ParseBool(os.Getenv(variable)); on {
			return fmt.Sprintf(turnsHooksOff, variable)
		}
	}
	user := filepath.Join(cmp.Or(os.Getenv("CLAUDE_CONFIG_DIR"), inHome(".claude")), "settings.json")
	off, file := setting("/disableAllHooks", l.file(".claude/settings.local.json"), l.file(".claude/settings.json"), user)
	if literalAt(off, "") == "true" {
		return fmt.Sprintf(turnsHooksOff, file)
	}
	return ""
}

func geminisRefusal(l launch) string {
	home := filepath.Join(cmp.Or(os.Getenv("GEMINI_CLI_HOME"), inHome("")), ".gemini")
	user := filepath.Join(home, "settings.json")
	files := []string{l.file(".gemini/settings.json"), user}
	if on, file := setting("/hooksConfig/enabled", files...); literalAt(on, "") == "false" {
		return fmt.Sprintf(turnsHooksOff, file)
	}
	for _, file := range files {
		if disabled, _ := setting("/hooksConfig/disabled", file); mentionsHook(disabled) {
			return fmt.Sprintf(turnsHooksOff, "hooksConfig.disabled in "+file)
		}
	}
	allowed, _ := setting("/security/environmentVariableRedaction/allowed", files...)
	if (os.Getenv("GITHUB_SHA") != "" || os.Getenv("SURFACE") == "Github") && !strings.Contains(allowed.String(), `"AGENT_BUS_AS"`) {
		return "in GitHub Actions, Gemini CLI hides the agent's name from hooks; " +
			"add AGENT_BUS_AS to security.environmentVariableRedaction.allowed in " + user
	}
	needsTrust, _ := setting("/security/folderTrust/enabled", user)
	rules, _ := setting("", cmp.Or(os.Getenv("GEMINI_CLI_TRUSTED_FOLDERS_PATH"), filepath.Join(home, "trustedFolders.json")))
	trusted := literalAt(needsTrust, "") == "false" || geminiTrusts(rules, l.repository.worktree)
	if cmp.Or(os.Getenv("GEMINI_CLI_TRUST_WORKSPACE"), fmt.Sprint(trusted)) == "true" {
		return ""
	}
	return "Gemini CLI does not trust " + l.repository.worktree + ", so it skips the hooks; " +
		"start gemini there once and trust the folder, or set GEMINI_CLI_TRUST_WORKSPACE=true"
}

// geminiTrusts applies the longest rule that covers a folder.
func geminiTrusts(rules *hujson.Value, folder string) (trusted bool) {
	object, isObject := rules.Value.(*hujson.Object)
	if !isObject {
		return false
	}
	longest := 0
	for _, rule := range object.Members {
		path, level := literalAt(&rule.Name, ""), literalAt(&rule.Value, "")
		covered := path
		if level == "TRUST_PARENT" {
			covered = filepath.Dir(path)
		}
		if len(path) > longest && isWithin(folder, covered) {
			longest = len(path)
			trusted = level != "DO_NOT_TRUST"
		}
	}
	return trusted
}

func isWithin(path, folder string) bool {
	folder, err := filepath.EvalSymlinks(folder)
	relative, _ := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(relative)
}

// codexConfig is what matters here of Codex's config.toml.
type codexConfig struct {
	Features struct{ Hooks *bool }
	Projects map[string]struct {
		Trust string `toml:"trust_level"`
	}
	Hooks struct {
		State map[string]struct { // by FILE:EVENT:ENTRY:HOOK
			Hash    string `toml:"trusted_hash"`
			Enabled *bool
		}
	}
}

// codexsRefusal cannot tell that a hook has changed since it was approved.
func codexsRefusal(l launch) string {
	path := filepath.Join(cmp.Or(os.Getenv("CODEX_HOME"), inHome(".codex")), "config.toml")
	var config codexConfig
	_, _ = toml.DecodeFile(path, &config) // One that cannot be read trusts nothing.
	if on := config.Features.Hooks; on != nil && !*on {
		return fmt.Sprintf(turnsHooksOff, path)
	}
	if flag := l.find(`--disable[ =]hooks\b|features\.hooks ?= ?false`); flag != "" {
		return fmt.Sprintf(turnsHooksOff, flag)
	}
	// In any worktree, Codex takes its hooks and its trust from the repository's first.
	worktree, first := l.repository.worktree, l.repository.firstWorktree()
	if cmp.Or(config.Projects[worktree].Trust, config.Projects[first].Trust) != "trusted" && l.find(`--trust\b`) == "" {
		return "Codex does not trust " + worktree + ", so it skips the hooks; " +
			"start codex there once, trust the folder, and approve them under /hooks"
	}
	file := filepath.Join(first, ".codex/hooks.json")
	for _, point := range l.hooks {
		key := codexsKey(file, point.event)
		if key == "" {
			return "Codex reads its hooks from " + file + ", which lacks the one at " + point.event + "; run agent-bus init --hooks codex"
		}
		state := config.Hooks.State[key]
		if state.Hash == "" && l.find("--dangerously-bypass-hook-trust") == "" || state.Enabled != nil && !*state.Enabled {
			return "Codex skips the hook at " + point.event + " until it is approved; start codex there once, and approve it under /hooks"
		}
	}
	return ""
}

var wordBoundary = regexp.MustCompile(`([a-z])([A-Z])`)

// codexsKey returns the name by which Codex knows the hook at an event, or "" if a file has none.
func codexsKey(file, event string) string {
	text, _ := os.ReadFile(file)
	s, err := parseSettings(text)
	if err != nil {
		return ""
	}
	for entry := range s.length("/hooks/" + event) {
		hooks := fmt.Sprintf("/hooks/%s/%d/hooks", event, entry)
		for i := range s.length(hooks) {
			if mentionsHook(s.root.Find(fmt.Sprint(hooks, "/", i))) {
				return fmt.Sprintf("%s:%s:%d:%d", file, strings.ToLower(wordBoundary.ReplaceAllString(event, "${1}_$2")), entry, i)
			}
		}
	}
	return ""
}
