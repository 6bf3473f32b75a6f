package cmd_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	. "github.com/refold/refold/internal/dev/dbtest"
)

func (m member) write(path, text string) {
	path = filepath.Join(m.dir, path)
	Check(m.t, os.MkdirAll(filepath.Dir(path), 0o777))
	Check(m.t, os.WriteFile(path, []byte(text), 0o700))
}

func (m member) read(path string) string {
	return string(Must(os.ReadFile(filepath.Join(m.dir, path))))
}

func TestCommittedHooksTroubleOnlyAnAgentWithAName(t *testing.T) {
	t.Parallel()
	person, ann, _ := team(t)
	person.sh(0, "agent-bus init --hooks gemini && git add .gemini && git commit -qm hooks && git clone -q . ../clone")
	var settings struct {
		Hooks map[string][]struct{ Hooks []struct{ Command string } }
	}
	Check(t, json.Unmarshal([]byte(person.read(".gemini/settings.json")), &settings))
	Equal(t, len(settings.Hooks), 6)
	for _, entries := range settings.Hooks {
		lacking := "PATH=/usr/bin:/bin; " + entries[0].Hooks[0].Command
		Equal(t, person.sh(0, lacking), "")
		ann.sh(1, lacking, "not on the PATH")
	}
	member{t, "cy", person.dir + "/../clone"}.fire(0, "gemini", "SessionStart", `"source":"startup"`, `"systemMessage":"There is no bus here`)
}

func TestUninstallRestoresEachByte(t *testing.T) {
	t.Parallel()
	person, ann, _ := team(t)
	for _, text := range []string{
		`{}`, "{}\n", `{"hooks":{}}`, `{"hooks": {"Stop": []}, "a": 1}`, "{\r\n\t\"a\": 1 // last\r\n}", "{ /* empty */ }", "{\n  // only\n}\n",
		"{\n    \"hooks\": {\n        \"Stop\": [\n            {\"hooks\": [{\"command\": \"lint\"}]}\n        ]\n    }\n}\n",
	} {
		person.write(".claude/settings.json", text)
		person.sh(0, "agent-bus init --hooks claude && agent-bus uninstall --hooks claude", `"removed":\["SessionStart"`)
		Equal(t, person.read(".claude/settings.json"), text)
	}
	const script = "#!/bin/bash\necho mine\n"
	person.write(".git/hooks/pre-commit", script)
	person.sh(0, "agent-bus init --hooks claude,gemini,codex,git && agent-bus --as cy send ann kept")
	ann.fire(0, "claude", "SessionStart", `"source":"startup"`)
	person.sh(0, "agent-bus uninstall --text", "no longer runs agent-bus hook at pre-commit", "history stays in .*agent-bus.db")
	Equal(t, person.read(".git/hooks/pre-commit"), script)
	Equal(t, ann.sh(0, "ls -A")+person.sh(0, "ls -d .git/agent-bus.[st]* 2>/dev/null; true"), ".git\nsrc\n")
	person.sh(0, "rm .git/hooks/pre-commit && agent-bus init --hooks git && agent-bus log", "kept")
	person.sh(1, "agent-bus uninstall && test -e .git/hooks/pre-commit")

	person.sh(0, `agent-bus init --hooks codex && mv .codex/hooks.json real && ln -s ../real .codex/hooks.json && agent-bus uninstall`)
	Equal(t, person.read(".codex/hooks.json")+person.read("real"), "{\n}\n{\n}\n")

	// What someone has added since stays.
	person.write(".claude/settings.json", `{"hooks": {"Stop": [{"hooks": [{"command": "agent-bus hook"}, {"command": "agent-bus hook --ttl 1h"}]}]}}`)
	person.sh(0, "agent-bus uninstall", "remove that by hand")
	Equal(t, person.read(".claude/settings.json"), `{"hooks": {"Stop": [{"hooks": [ {"command": "agent-bus hook --ttl 1h"}]}]}}`)
}

const earlierSettings = `{
  "hooks": {
    "SessionStart": [
      {"hooks": [{"type": "command", "command": "agent-bus hook"}]}
    ],
    "UserPromptSubmit": [
      {"hooks": [{"type": "command", "command": "agent-bus hook"}]}
    ],
    "PreToolUse": [
      {"matcher": "Edit|MultiEdit|Write|NotebookEdit", "hooks": [{"type": "command", "command": "agent-bus hook"}]}
    ],
    "SessionEnd": [
      {"hooks": [{"type": "command", "command": "agent-bus hook"}]}
    ]
  }
}
`

func TestTheSecondReleasesSettingsWorkAndCanBeUpdated(t *testing.T) {
	t.Parallel()
	person, ann, _ := team(t)
	person.sh(1, "agent-bus check --text", `bus +wrong +this repository has none`, `hooks +wrong +none is installed`)
	ann.write(".claude/settings.json", earlierSettings)
	ann.sh(0, "agent-bus init")
	ann.editInClaude(0, "src/a.go")
	ann.sh(0, "agent-bus holders", "src/a.go")
	ann.sh(1, "agent-bus check", `"part":"claude","state":"wrong".*PostToolUse`, `"part":"codex","state":"absent"`)
	person.sh(1, "agent-bus check", `main/.claude/settings.json does not exist`)
	ann.sh(0, "agent-bus init --hooks claude && agent-bus check --text", `claude +ok +.*beside/.claude/settings.json`)
	Equal(t, strings.Count(ann.read(".claude/settings.json"), "command -v"), 9)
	ann.sh(1, "cd src && agent-bus check", `"part":"folder","state":"wrong"`)
	ann.write(".claude/settings.json", earlierSettings)
	ann.sh(1, "agent-bus uninstall && test -e .claude")
}

// standIn is a coding agent that makes one edit, if its folder has hooks, and then runs its first argument.
const standIn = `#!/bin/sh
echo "$AGENT_BUS_AS starts in $(basename "$PWD")"
echo '{"hook_event_name":"PreToolUse","session_id":"s","tool_name":"Write","tool_input":{"file_path":"src/a.go"}}' |
  if [ -e .claude/settings.json ]; then agent-bus hook; fi
eval "$1"
`

func TestRunStartsAnAgentWithItsHooksAndReleasesItsClaims(t *testing.T) {
	t.Parallel()
	person, _, _ := team(t)
	person.write("tools/claude", standIn)
	person.sh(2, "agent-bus init && agent-bus run cy -- tools/claude", "claude was not started: .*run agent-bus init --hooks claude")
	person.sh(0, "agent-bus run cy --unchecked -- tools/claude", "no hook ran while cy did")
	person.sh(0, "agent-bus init --hooks claude")
	person.sh(7, "cd src && agent-bus run cy -- ../tools/claude 'agent-bus holders; exit 7'", "cy starts in main", `"holder":"cy"`, "where its hooks are")
	person.sh(137, "agent-bus run cy -- tools/claude 'kill -KILL $$'")
	person.sh(0, "agent-bus run cy -- sh -c 'agent-bus claim x && agent-bus run di -- agent-bus claim y'", "not checked", `"from":"di"`)
	person.sh(2, "agent-bus run cy -- absent", "not found")
	person.sh(2, "agent-bus run 'c y' -- true", "the name")
	Equal(t, person.sh(0, "agent-bus holders"), "")
	person.sh(0, `agent-bus run eve -- sh -c 'for e in Start End; do echo "{\"hook_event_name\":\"Session$e\"}" | agent-bus hook; done'`)
	Equal(t, strings.Count(person.sh(0, "agent-bus log --from eve"), "#active"), 2)

	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		running := person.command(filepath.Join(bin, "agent-bus"), "run", "cy", "--", "tools/claude", "touch ready; exec sleep 600").start()
		Eventually(t, "the agent is at work", func() bool { return os.Remove(person.dir+"/ready") == nil })
		person.sh(2, "agent-bus run cy --json -- true", `"code":"name_in_use"`)
		person.sh(0, "agent-bus holders", `"holder":"cy"`)
		Check(t, running.Process.Signal(signal))
		running.expect(t, 128+int(signal))
		Equal(t, person.sh(0, "agent-bus holders"), "")
	}
}

func TestRunSaysWhyAnAgentWouldSkipItsHooks(t *testing.T) {
	t.Parallel()
	person, ann, _ := team(t)
	person.sh(0, "agent-bus init --hooks claude,gemini,codex")
	for _, name := range []string{"claude", "gemini", "codex"} {
		ann.write("home/"+name, standIn)
	}
	run := func(code int, line, says string) {
		t.Helper()
		ann.sh(code, "export HOME=$PWD/home PATH=$PWD/home:$PATH; "+line, says)
	}
	run(2, "agent-bus run cy -- claude --bare", "--bare turns all hooks off")
	run(2, "agent-bus run cy -- claude --setting-sources user", "turns all hooks off")
	run(2, "CLAUDE_CODE_SIMPLE=1 agent-bus run cy -- claude", "turns all hooks off")
	run(2, "agent-bus run cy -- claude --worktree new", "commit that first")
	run(0, "agent-bus run cy -- echo codex", "not checked")
	run(0, "nohup agent-bus run cy -- sh -c 'kill -HUP $PPID $$; echo alive'", "alive")
	ann.write("home/.claude/settings.json", `{"disableAllHooks": true}`)
	run(2, "agent-bus run cy -- env A=b claude", "home/.claude/settings.json turns all hooks off")

	run(2, "agent-bus run cy -- gemini", "Gemini CLI does not trust")
	run(1, "agent-bus check", `"part":"gemini","state":"wrong".*does not trust`)
	run(2, "agent-bus run cy -- gemini --skip-trust", "does not trust")
	run(0, "GEMINI_CLI_TRUST_WORKSPACE=true agent-bus run cy -- gemini", "cy starts")
	ann.write("home/.gemini/trustedFolders.json", fmt.Sprintf(`{%q: "TRUST_PARENT"}`, person.dir))
	run(0, "agent-bus run cy -- gemini", "cy starts")
	run(2, "GITHUB_SHA=1 agent-bus run cy -- gemini", "hides the agent's name")
	ann.write("home/.gemini/trustedFolders.json", fmt.Sprintf(`{%q: "DO_NOT_TRUST", "/": "TRUST_FOLDER"}`, ann.dir))
	run(2, "agent-bus run cy -- gemini", "does not trust")

	run(2, "agent-bus run cy -- codex", "Codex does not trust")
	config := fmt.Sprintf("[projects.%q]\ntrust_level = \"trusted\"\n", person.dir)
	for _, event := range strings.Fields("session_start user_prompt_submit pre_tool_use post_tool_use stop subagent_stop session_end") {
		ann.write("home/.codex/config.toml", config)
		run(2, "agent-bus run cy -- codex", "until it is approved")
		config += fmt.Sprintf("[hooks.state.\"%s/.codex/hooks.json:%s:0:0\"]\ntrusted_hash = \"sha256:0\"\n", person.dir, event)
	}
	ann.write("home/.codex/config.toml", config)
	run(0, "agent-bus run cy -- codex", "cy starts")
	run(2, "agent-bus run cy -- codex --disable hooks", "turns all hooks off")
	person.write(".codex/hooks.json", strings.Replace(person.read(".codex/hooks.json"), `{"matcher"`, `{"hooks": []}, {"matcher"`, 1))
	run(2, "agent-bus run cy -- codex", "at PreToolUse until it is approved")
	run(2, "rm ../main/.codex/hooks.json; agent-bus run cy -- codex", "reads its hooks from .*main/.codex")
}
