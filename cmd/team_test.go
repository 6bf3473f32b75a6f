package cmd_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/refold/refold/internal/dev/dbtest"
)

// member is someone at work in a folder, with an agent's name or with none.
type member struct {
	t         *testing.T
	name, dir string
}

func (m member) command(name string, args ...string) *process {
	p := &process{Cmd: exec.CommandContext(m.t.Context(), name, args...)}
	p.Stdout, p.Stderr, p.Dir = &p.out, &p.errs, m.dir
	p.Env = []string{"PATH=" + bin + ":" + os.Getenv("PATH"), "HOME=" + m.t.TempDir(), "TZ=UTC", "AGENT_BUS_AS=" + m.name}
	for _, role := range []string{"AUTHOR", "COMMITTER"} {
		p.Env = append(p.Env, "GIT_"+role+"_NAME=test", "GIT_"+role+"_EMAIL=test@example.invalid")
	}
	return p
}

// sh runs a command line, and returns all that it printed. That must match each of some expressions.
func (m member) sh(code int, line string, says ...string) string {
	m.t.Helper()
	p := m.command("sh", "-c", line)
	text := p.expect(m.t, code) + p.errs.String()
	for _, expression := range says {
		if !regexp.MustCompile(expression).MatchString(text) {
			m.t.Fatalf("%s: want %s in:\n%s", line, expression, text)
		}
	}
	return text
}

// fire runs the hook that the folder's settings have for an event, with the members that every event has and some more.
func (m member) fire(code int, agent, event, more string, says ...string) string {
	m.t.Helper()
	var settings struct {
		Hooks map[string][]struct{ Hooks []struct{ Command string } }
	}
	Check(m.t, json.Unmarshal(Must(os.ReadFile(filepath.Join(m.dir, "."+agent, "settings.json"))), &settings))
	entries := settings.Hooks[event]
	payload := filepath.Join(m.t.TempDir(), "event.json")
	const format = `{"session_id":"s1","transcript_path":"/t.jsonl","cwd":%q,"hook_event_name":%q,%s}`
	Check(m.t, os.WriteFile(payload, fmt.Appendf(nil, format, m.dir, event, more), 0o600))
	return m.sh(code, "exec < '"+payload+"'; "+entries[len(entries)-1].Hooks[0].Command, says...)
}

func (m member) editInClaude(code int, path string, says ...string) string {
	m.t.Helper()
	const format = `"permission_mode":"default","tool_use_id":"t1","tool_name":"Edit","tool_input":{"file_path":%q,"old_string":"a","new_string":"b"}`
	return m.fire(code, "claude", "PreToolUse", fmt.Sprintf(format, filepath.Join(m.dir, path)), says...)
}

func (m member) editInGemini(code int, path string, says ...string) string {
	m.t.Helper()
	const format = `"timestamp":"2026-01-01T00:00:00Z","tool_name":"write_file","tool_input":{"file_path":%q,"content":"b"}`
	return m.fire(code, "gemini", "BeforeTool", fmt.Sprintf(format, path), says...)
}

// team returns a person in a new repository, ann in a worktree beside it, and bob in one within it.
func team(t *testing.T) (person, ann, bob member) {
	t.Helper()
	top := t.TempDir()
	member{t, "", top}.sh(0, `git init -q -b main main && cd main && mkdir src && echo a > src/a.go && echo b > src/b.go && git add . &&
git commit -qm first && git worktree add -q ../beside && git worktree add -q .worktrees/within`)
	return member{t, "", top + "/main"}, member{t, "Ann", top + "/beside"}, member{t, "bob", top + "/main/.worktrees/within"}
}

func TestATeamOfAgents(t *testing.T) {
	t.Parallel()
	Each(t, func(t *testing.T, db DB) {
		person, ann, bob := team(t)
		ann.sh(2, "agent-bus who", "agent-bus init")
		ann.sh(0, "agent-bus init")
		elsewhere := map[bool]string{true: " --db '" + db.Target + "'"}[db.Postgres]
		bob.sh(0, "agent-bus init --hooks claude,gemini,git --text"+elsewhere, `changed: .*beside/.claude/settings.json`, `changed: .*pre-commit`)
		if db.Postgres {
			Equal(t, Must(os.Stat(person.dir+"/.git/agent-bus.target")).Mode(), 0o600)
		}
		Equal(t, strings.Contains(person.sh(0, "agent-bus init --hooks claude,gemini,git --text"), "\nchanged"), false)
		ann.fire(0, "claude", "SessionStart", `"source":"startup"`, `^\{"hookSpecificOutput":\{"additionalContext":"You are ann,.*"hookEventName":"SessionStart"`)
		bob.fire(0, "gemini", "SessionStart", `"source":"startup"`, "You are bob")

		// An edit claims its file in every worktree, by any path.
		Equal(t, ann.editInClaude(0, "src/a.go"), "")
		bob.editInGemini(2, "src/a.go", `ann holds "src/a.go" \(30m left\)`)
		bob.editInClaude(2, "../../src/a.go", "ann holds")
		bob.sh(1, "cd src && agent-bus claim a.go", `held by ann .* until [-\d]+ [:\d]+ UTC \(30m left\)`)
		person.sh(1, "agent-bus --as cy claim .worktrees/within/src/a.go", "held by ann")
		Equal(t, person.editInClaude(0, "src/a.go")+bob.editInGemini(0, "/etc/hosts"), "")
		Equal(t, bob.fire(0, "claude", "PreToolUse", `"tool_name":"Read","tool_input":{"file_path":"src/a.go"}`), "")

		// A hook leaves a longer lease as it is.
		ann.sh(0, "agent-bus claim 'docs/**' src/a.go --ttl 5h")
		ann.editInClaude(0, "src/a.go")
		ann.editInClaude(0, "docs/new/page.md")
		person.sh(0, "agent-bus who --text", `ann .* ago\) +docs/\*\* \(5h0m left\), src/a.go \(5h0m left\)\nbob .* -\n`)
		bob.sh(1, "agent-bus claim docs/x.md 'src/*.go' --json", `"conflicts":\[\{"resource":"docs/\*\*".*\},\{"resource":"src/a.go"`)

		// A question, and its answer.
		bob.sh(0, "agent-bus send an hello", "an has never been seen.* nearest name is ann")
		seq := regexp.MustCompile(`\d+`).FindString(bob.sh(0, "agent-bus send ann 'may I have a.go?' --type question"))
		waiter := bob.command(filepath.Join(bin, "agent-bus"), "wait", "--answers", seq, "--from", "ann").start()
		ann.fire(0, "claude", "UserPromptSubmit", `"prompt":"go on"`, `other agents' text.*from bob to ann \(question\):\\n> may I have a.go\?`)
		Equal(t, ann.fire(0, "claude", "UserPromptSubmit", `"prompt":"go on"`), "")
		ann.sh(0, "agent-bus send bob unrelated && agent-bus send bob soon --answers "+seq)
		Equal(t, strings.Count(waiter.expect(t, 0), "\n") == 1 && strings.Contains(waiter.out.String(), "soon"), true)
		bob.fire(0, "gemini", "BeforeAgent", `"prompt":"go on"`, `> unrelated.*> soon.*"hookEventName":"BeforeAgent"`)

		// Ann crashes, so her claims stay until someone takes over.
		bob.sh(0, "agent-bus send ann 'are you there?' --type question")
		ann.fire(0, "claude", "SessionStart", `"source":"resume"`, "You already hold 2 resources.*await your answer")
		bob.sh(1, "echo changed > src/a.go && git commit -qam mine", `ann holds "src/a.go"`)
		taker := bob.command(filepath.Join(bin, "agent-bus"), "claim", "src/a.go", "--wait", "1h").start()
		person.sh(2, "agent-bus --as cy release --holder ann", "must be forced")
		person.sh(0, "agent-bus --as cy release --holder ann --force")
		taker.expect(t, 0)
		bob.editInGemini(0, "src/a.go")
		bob.sh(0, "git commit -qam mine")

		// The guard stops an agent, but neither a person nor a merge of the holder's own work.
		ann.sh(1, "git mv src/a.go src/c.go && git commit -qm moved", `bob holds "src/a.go"`)
		ann.sh(0, "git reset -q --hard && git merge -q --no-ff --no-commit within && git commit -qm merged")
		person.sh(0, "echo other > src/a.go && git commit -qam other")
		bob.fire(0, "gemini", "SessionEnd", `"reason":"exit"`)
		Equal(t, person.sh(0, "agent-bus holders"), "")
	})
}

func TestMailAtAPromptIsBoundedAndNoneIsLost(t *testing.T) {
	t.Parallel()
	_, ann, bob := team(t)
	ann.sh(0, "agent-bus init --hooks claude && agent-bus --as bob join '#all'")
	ann.sh(0, `for i in 1 2 3 4 5 6 7 8; do yes "Message 99 from é$i" | head -n 900 | agent-bus send bob -; done`)
	var seen []string
	for range 3 {
		var output struct {
			HookSpecificOutput struct{ AdditionalContext string }
		}
		Check(t, json.Unmarshal([]byte(bob.fire(0, "claude", "UserPromptSubmit", `"prompt":""`)), &output))
		text := output.HookSpecificOutput.AdditionalContext
		Equal(t, len(text) < 10_000, true)
		seen = append(seen, regexp.MustCompile(`(?m)^Message \d+`).FindAllString(text, -1)...)
	}
	Equal(t, strings.ReplaceAll(strings.Join(seen, ""), "Message", ""), " 2 3 4 5 6 7 8 9")

	ann.sh(0, "agent-bus send bob one && agent-bus send bob two && agent-bus send '#al' three", `no one else is in #al.*nearest name is #all`)
	bob.sh(2, "agent-bus inbox --mark --from ann", "no filter")
	bob.sh(0, "agent-bus inbox --mark --limit 1", `"one"`)
	Equal(t, strings.Count(bob.sh(0, "agent-bus inbox --mark", `"two"`)+bob.sh(0, "agent-bus inbox"), "\n"), 1)
	bob.sh(0, "agent-bus log --since 1h --grep '^t' --tail 1 --text", `^\d+ .* UTC  ann → #al \(info\)\n    three\n$`)

	// To a coding agent an exit code of 2 blocks, so only an edit that cannot be claimed may give that.
	bob.sh(1, "echo nonsense | agent-bus hook", "not a hook's event")
	ann.sh(0, "echo damaged > ../main/.git/agent-bus.db")
	bob.fire(1, "claude", "UserPromptSubmit", `"prompt":""`)
	bob.editInClaude(2, "src/a.go", "could not be claimed")
}

func TestInitKeepsWhatSettingsAndHooksHave(t *testing.T) {
	t.Parallel()
	person, ann, _ := team(t)
	person.write(".gemini/settings.json", "{,")
	person.sh(2, "agent-bus init --hooks claude,gemini", "settings.json: .*line 1")
	person.sh(1, "test -e .claude -o -e .git/agent-bus.db")

	person.write(".gemini/settings.json", "\ufeff{\r\n  \"z\": 1.50, // mine\r\n  \"a\": true // last\r\n}\r\n")
	person.write(".claude/settings.json", `{"hooks":{"PreToolUse":[{"matcher":"Bash","hooks":[{"type":"command","command":"lint && x"}]}]},"model":"m"}`)
	person.write(".git/hooks/pre-commit", "#!/usr/bin/env bash\nset -eu\necho linted\nexit 0\n")
	person.sh(0, "agent-bus init --hooks claude,gemini,git")
	person.sh(0, "cat .gemini/settings.json", `^\{\r\n  "z": 1.50, // mine\r\n  "a": true, // last\r\n  "hooks": \{\r\n    "SessionStart": \[\r\n`)
	person.sh(0, "cat .claude/settings.json", `"command":"lint && x"\}\]\},\n +\{"matcher": "Edit\|`, `"model":"m"\}$`)
	member{t, "cy", person.dir}.editInClaude(0, "src/a.go")
	ann.sh(1, "echo x > src/a.go && git commit -qam x", "cy holds")
	ann.sh(0, "git checkout -q . && echo x > src/b.go && git commit -qam x", "linted")

	// Flags and variables still win, and the bus moves with its repository.
	ann.sh(0, "AGENT_BUS_DB=other.db agent-bus claim src/a.go && agent-bus claim --root src $PWD/src/a.go", `"resources":\["a.go"\]`)
	person.sh(0, "cd .. && mv main moved && cd moved && agent-bus holders src/a.go", `"holder":"cy"`)
}

func TestNoSpellingOrLayoutGetsPastAClaim(t *testing.T) {
	t.Parallel()
	person, ann, bob := team(t)
	person.sh(0, `git clone -q . ../lib && git -c protocol.file.allow=always submodule add -q ../lib lib && git commit -qm lib &&
printf 'echo mine\n' > .git/hooks/pre-commit && chmod +x .git/hooks/pre-commit && agent-bus init --hooks claude,gemini,git`)
	ann.sh(0, "agent-bus claim src/a.go 'lib/**' src", "does not cover its files; claim 'src/\\*\\*'")
	ann.sh(1, "agent-bus release lib/x", `but ann holds "lib/\*\*"`)

	bob.editInGemini(2, "src/%61.go", "ann holds")
	bob.editInGemini(2, "@src/a.go", "absolute path")
	bob.fire(2, "gemini", "BeforeTool", `"tool_name":"replace","tool_input":{"file_path":"a.go"}`, "absolute path")

	inSubmodule := member{t, "bob", person.dir + "/lib"}
	inSubmodule.sh(0, "agent-bus init --text", `main/.git/agent-bus.db`)
	inSubmodule.sh(1, "echo x > src/b.go && git commit -qam x", "ann holds")
	member{t, "bob", ann.dir}.sh(1, "echo x > src/a.go && AGENT_BUS_ROOT=../main git commit -qam x", "ann holds")
	bob.sh(0, `echo x > "$(printf 'caf\351')" && git add . && git commit -qm x`, "mine")

	// An agent of another repository meets this one's claims.
	stranger := member{t, "cy", filepath.Dir(person.dir) + "/lib"}
	stranger.sh(0, `mkdir .claude && echo '{"disableAllHooks":true}' > .claude/settings.json && agent-bus init --hooks claude`, "turns all hooks off")
	stranger.editInClaude(2, "../main/src/a.go", "ann holds")

	person.sh(0, "rm .git/agent-bus.db*")
	bob.editInClaude(2, "src/a.go", "run agent-bus init")
}
