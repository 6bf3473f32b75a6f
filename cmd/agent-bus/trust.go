package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
	"github.com/tailscale/hujson"
)

// Each coding agent skips hooks in silence under some conditions. This file reads their settings to foresee that, and
// never changes them: trust is the user's to give.

// launch is a coding agent that is about to start at the top of a worktree.
type launch struct {
	repository gitRepository
	args       []string
}

func (l launch) has(flag string) bool { return slices.Contains(l.args, flag) }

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
	for _, flag := range []string{"--bare", "--safe-mode"} {
		if l.has(flag) {
			return fmt.Sprintf(turnsHooksOff, flag)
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
	allowed, _ := setting("/security/environmentVariableRedaction/allowed", files...)
	if (os.Getenv("GITHUB_SHA") != "" || os.Getenv("SURFACE") == "Github") && !strings.Contains(allowed.String(), `"AGENT_BUS_AS"`) {
		return "in GitHub Actions, Gemini CLI hides the agent's name from hooks; " +
			"add AGENT_BUS_AS to security.environmentVariableRedaction.allowed in " + user
	}
	needsTrust, _ := setting("/security/folderTrust/enabled", user)
	rules, _ := setting("", cmp.Or(os.Getenv("GEMINI_CLI_TRUSTED_FOLDERS_PATH"), filepath.Join(home, "trustedFolders.json")))
	trusted := literalAt(needsTrust, "") == "false" || geminiTrusts(rules, l.repository.worktree)
	if l.has("--skip-trust") || cmp.Or(os.Getenv("GEMINI_CLI_TRUST_WORKSPACE"), fmt.Sprint(trusted)) == "true" {
		return ""
	}
	return "Gemini CLI does not trust " + l.repository.worktree + ", so it skips the hooks; start gemini there once, and trust the folder"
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
	// What Codex trusts in a repository's first worktree, it trusts in the others.
	worktree, first := l.repository.worktree, filepath.Dir(l.repository.gitDir)
	if cmp.Or(config.Projects[worktree].Trust, config.Projects[first].Trust) != "trusted" {
		return "Codex does not trust " + worktree + ", so it skips the hooks; start codex there once, trust the folder, and approve them under /hooks"
	}
	for _, event := range claudesEvents {
		if !l.has("--dangerously-bypass-hook-trust") && !config.approves(event, worktree) && !config.approves(event, first) {
			return "Codex skips the hook at " + event + " until it is approved; start codex in " + worktree + " once, and approve it under /hooks"
		}
	}
	return ""
}

var wordBoundary = regexp.MustCompile(`([a-z])([A-Z])`)

func (c codexConfig) approves(event, worktree string) bool {
	prefix := filepath.Join(worktree, ".codex/hooks.json") + ":" + strings.ToLower(wordBoundary.ReplaceAllString(event, "${1}_$2")) + ":"
	for key, state := range c.Hooks.State {
		if strings.HasPrefix(key, prefix) && state.Hash != "" && (state.Enabled == nil || *state.Enabled) {
			return true
		}
	}
	return false
}
