package cmd_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/refold/refold/internal/dev/dbtest"
)

// program is what a coding agent's documentation says of its hooks.
type program struct {
	name, settings                         string
	prompt, beforeTool, afterTool, stopped string
	editTool, editInput                    string // the second is a format for the path
}

var (
	claude = program{"claude", ".claude/settings.json", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop", "Edit", `{"file_path":"%s"}`}
	gemini = program{"gemini", ".gemini/settings.json", "BeforeAgent", "BeforeTool", "AfterTool", "AfterAgent", "replace", `{"file_path":"%s"}`}
	codex  = program{
		"codex", ".codex/hooks.json", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop",
		"apply_patch", `{"command":"*** Begin Patch\n*** Update File: %s\n@@\n-a\n+b\n*** End Patch"}`,
	}
)

// chat plays one session of a coding agent, through the hooks in its folder's settings.
type chat struct {
	member
	program
	id, subagent string
	process      string // that runs the hooks and then ends, or "" for this one
}

type fields map[string]any

// fire returns "blocked: " and the reason, or else the text that the model gets.
func (c chat) fire(event string, more fields) string {
	c.t.Helper()
	var settings struct {
		Hooks map[string][]struct {
			Matcher string
			Hooks   []struct{ Command string }
		}
	}
	Check(c.t, json.Unmarshal(Must(os.ReadFile(filepath.Join(c.dir, c.settings))), &settings))
	tool, _ := more["tool_name"].(string)
	entry := settings.Hooks[event][0]
	for _, other := range settings.Hooks[event] {
		if regexp.MustCompile(other.Matcher).MatchString(tool) {
			entry = other
		}
	}
	Equal(c.t, regexp.MustCompile(entry.Matcher).MatchString(tool), true)
	all := fields{"hook_event_name": event, "session_id": c.id, "agent_id": c.subagent, "cwd": c.dir}
	maps.Copy(all, more)
	p := c.command("sh", "-c", entry.Hooks[0].Command)
	if c.process != "" {
		p = c.command(c.process, "/", "-maxdepth", "0", "-exec", "sh", "-c", entry.Hooks[0].Command, ";")
	}
	p.Stdin = strings.NewReader(string(Must(json.Marshal(all))))
	_ = p.Run()
	if p.ProcessState.ExitCode() == 2 {
		return "blocked: " + p.errs.String()
	}
	Equal(c.t, fmt.Sprint(p.ProcessState.ExitCode(), p.errs.String()), "0")
	var output struct {
		Decision, Reason   string
		HookSpecificOutput *struct{ AdditionalContext string }
	}
	_ = json.Unmarshal(p.out.Bytes(), &output)
	if output.HookSpecificOutput != nil {
		Equal(c.t, event == c.stopped, false)
		return output.HookSpecificOutput.AdditionalContext
	}
	return map[string]string{"block": "blocked: "}[output.Decision] + output.Reason
}

func (c chat) start(source string) string { return c.fire("SessionStart", fields{"source": source}) }
func (c chat) end()                       { c.fire("SessionEnd", nil) }
func (c chat) ask() string                { return c.fire(c.prompt, nil) }
func (c chat) useTool() string            { return c.fire(c.afterTool, fields{"tool_name": "Search"}) }
func (c chat) stop(again bool) string     { return c.fire(c.stopped, fields{"stop_hook_active": again}) }

func (c chat) edit(path string) string {
	c.t.Helper()
	return c.fire(c.beforeTool, fields{"tool_name": c.editTool, "tool_input": json.RawMessage(fmt.Sprintf(c.editInput, path))})
}

func says(t *testing.T, text, expression string) {
	t.Helper()
	if !regexp.MustCompile("(?s)" + expression).MatchString(text) {
		t.Fatalf("want %s in:\n%s", expression, text)
	}
}

// twoAgents returns ann and bob, each in a session that has started.
func twoAgents(t *testing.T, p program) (person member, ann, bob chat) {
	t.Helper()
	person, a, b := team(t)
	person.sh(0, "agent-bus init --hooks git,"+p.name)
	ann, bob = chat{member: a, program: p, id: "a1"}, chat{member: b, program: p, id: "b1"}
	says(t, ann.start("startup"), "You are ann,")
	says(t, bob.start("startup"), "You are bob,")
	return person, ann, bob
}

// advised returns a command that some text gives, with a message in place of TEXT.
func advised(text, verb, message string) string {
	return strings.Replace(regexp.MustCompile("agent-bus "+verb+"[^`\n]*").FindString(text), "TEXT", "'"+message+"'", 1)
}

func TestTwoAgentsHandOverAFileWithNoPerson(t *testing.T) {
	for _, p := range []program{claude, gemini, codex} {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			person, ann, bob := twoAgents(t, p)
			Equal(t, ann.edit("src/a.go")+ann.useTool(), "")
			refusal := bob.edit("src/a.go")
			says(t, refusal, `^blocked: .*ann holds "src/a.go"`)
			bob.sh(0, advised(refusal, "send", "may I?"))
			waiting := bob.command("sh", "-c", advised(refusal, "claim", "")).start()

			question := ann.useTool()
			says(t, question, `from bob to ann \(question\):\n> may I\?`)
			Equal(t, ann.useTool()+ann.stop(false), "")
			ann.sh(0, "agent-bus release src/a.go && "+advised(question, "send", "yours"))
			waiting.expect(t, 0)
			says(t, bob.stop(false), "^blocked: .*> yours")
			Equal(t, bob.edit("src/a.go"), "")

			// A turn is prolonged only once, and the mail then waits.
			ann.sh(0, "agent-bus send '#active' 'to all'", `"recipients":\["bob"\]`)
			Equal(t, bob.stop(true), "")
			says(t, bob.ask(), "> to all")

			bob.end()
			Equal(t, person.sh(0, "agent-bus holders"), "")
			ann.sh(0, "agent-bus send '#active' anyone", "reached no one")
			Equal(t, bob.start("clear"), "")
			says(t, bob.ask(), "You are bob,")
			Equal(t, bob.ask(), "")
		})
	}
}

func TestAPatchClaimsAllItsFilesOrNone(t *testing.T) {
	t.Parallel()
	person, ann, bob := twoAgents(t, codex)
	ann.edit("src/taken.go")
	const patch = `src/a.go\n*** Move to: src/moved.go\r\n*** Delete File: src/b.go\n*** Add File: /outside\n*** Add File: `
	says(t, bob.edit(patch+"src/taken.go"), "^blocked: .*agent-bus claim .*src/taken.go --wait")
	Equal(t, strings.Count(person.sh(0, "agent-bus holders"), "\n"), 1)
	Equal(t, bob.edit(patch+"src/a b.go"), "")
	person.sh(0, "agent-bus who --text", `bob .* src/a b.go .*, src/a.go .*, src/b.go .*, src/moved.go \(30m left\)\n`)
}

func TestAnAgentIsToldOfEachFileThatItLoses(t *testing.T) {
	t.Parallel()
	person, ann, bob := twoAgents(t, claude)
	ann.edit("src/a.go")
	bob.sh(0, "agent-bus claim 'src/*' --force && agent-bus release --all")
	Equal(t, ann.edit("other.go"), "")
	says(t, ann.edit("src/a.go"), `^blocked: .*lost your claim on "src/a.go": bob took it over`)
	Equal(t, ann.edit("src/a.go")+ann.useTool(), "")

	ann.sh(0, "agent-bus claim 'docs/**' --ttl 1us")
	bob.edit("docs/x.md")
	says(t, ann.useTool(), `lost your claim on "docs/\*\*": bob`)

	person.sh(0, "agent-bus --as cy release src/a.go --force")
	says(t, ann.ask(), `"src/a.go": cy released it by force`)
	bob.edit("src/a.go")
	says(t, ann.ask(), `"src/a.go": bob took it over`)

	// What it gives up is no loss.
	ann.sh(0, "agent-bus claim 'other*' && agent-bus release other.go", `still kept out, since ann holds "other\*"`)
	ann.sh(0, "agent-bus release --all")
	Equal(t, bob.edit("other.go")+ann.useTool(), "")
}

func TestAHookRenewsOnlyTheLeasesThatHooksTook(t *testing.T) {
	t.Parallel()
	person, ann, _ := twoAgents(t, claude)
	ann.sh(0, `echo '{"hook_event_name":"PreToolUse","session_id":"a1","tool_name":"Write","tool_input":{"file_path":"edited"}}' |
agent-bus hook --ttl 20ms && agent-bus claim chosen --ttl 20ms`)
	time.Sleep(20 * time.Millisecond)
	ann.useTool()
	claims := person.sh(0, "agent-bus log --kind claim")
	Equal(t, []int{strings.Count(claims, `"resources":["edited"]`), strings.Count(claims, `"resources":["chosen"]`)}, []int{2, 1})
}

func TestAChildInOneWorktreeSharesClaimsAndNoMail(t *testing.T) {
	t.Parallel()
	person, ann, bob := twoAgents(t, claude)
	ann.edit("src/a.go")
	bob.sh(0, "agent-bus send ann private")
	child, subagent := ann, ann
	child.id = "a2"
	subagent.subagent = "s1"
	says(t, child.start("startup"), "^An earlier session is at work here as ann")
	Equal(t, child.ask()+child.edit("src/a.go")+child.stop(false)+subagent.edit("src/a.go")+subagent.useTool(), "")
	subagent.fire("SubagentStop", nil)
	child.end()
	says(t, bob.edit("src/a.go"), "^blocked")
	says(t, ann.fire("PostToolUseFailure", fields{"tool_name": "Bash"}), "> private")

	// The last to end releases the claims, and until then gets the mail.
	child.start("startup")
	ann.end()
	bob.sh(0, "agent-bus send ann later")
	says(t, bob.edit("src/a.go")+child.useTool(), "^blocked.*> later")
	child.end()
	Equal(t, person.sh(0, "agent-bus holders"), "")
}

func TestAChildInAnotherWorktreeHasItsOwnName(t *testing.T) {
	t.Parallel()
	person, ann, bob := twoAgents(t, claude)
	child, subagent := ann, ann
	child.id = "a2"
	child.dir = person.dir
	subagent.subagent = "s1"
	says(t, child.start("startup"), "You are ann/main,")
	Equal(t, ann.edit("src/a.go")+child.edit("src/b.go")+subagent.edit(bob.dir+"/c.go"), "")
	says(t, child.edit("src/a.go"), "^blocked: .* ann holds")
	says(t, subagent.edit(bob.dir+"/src/b.go"), "^blocked: .* ann/main holds")
	says(t, ann.edit("c.go"), "^blocked: .* ann/within holds")

	// Its commands act under that name too.
	child.sh(1, "echo x > src/a.go && git commit -qam x", "ann holds")
	child.sh(0, "git checkout -q . && echo x > src/b.go && git commit -qam x && agent-bus send ann/within hello", `"from":"ann/main"`)
	Equal(t, ann.useTool(), "")
	says(t, subagent.useTool(), "You are ann/within,.*> hello")

	subagent.fire("SubagentStop", nil)
	child.end()
	person.sh(0, "agent-bus holders", `^\{"resource":"src/a.go","holder":"ann".*\n$`)
}

func TestANewSessionTakesOverFromOneThatCrashed(t *testing.T) {
	t.Parallel()
	person, ann, bob := twoAgents(t, claude)
	ann.end()
	crashed := ann
	crashed.process = "find"
	crashed.start("startup")
	crashed.edit("src/a.go")
	crashed.edit("src/b.go")
	bob.sh(0, "agent-bus send ann unread && agent-bus claim src/b.go --force")
	ann.id = "a2"
	says(t, ann.start("startup"), "You are ann,.*You already hold 1 resource")
	says(t, ann.ask(), `lost your claim on "src/b.go".*> unread`)

	// It goes on when its process turns to another conversation, and when the roster is damaged.
	ann.id = "a3"
	bob.sh(0, "agent-bus send ann second")
	says(t, ann.ask(), "> second")
	person.sh(0, `for f in .git/agent-bus.sessions/*; do echo '{"Sessions":[' > $f; done; agent-bus --as cy send ann third`)
	says(t, ann.ask(), "> third")
}

func TestHooksThatRunAtOnceGiveAMessageOnce(t *testing.T) {
	t.Parallel()
	_, ann, bob := twoAgents(t, claude)
	bob.sh(0, "agent-bus send ann single")
	told := make([]string, 8)
	var group sync.WaitGroup
	for i := range told {
		group.Go(func() { told[i] = ann.useTool() })
	}
	group.Wait()
	Equal(t, strings.Count(strings.Join(told, ""), "> single"), 1)
}

func TestASubagentThatLooksLikeItsParentGetsNoMail(t *testing.T) {
	t.Parallel()
	_, ann, bob := twoAgents(t, gemini)
	delegation := fields{"tool_name": "invoke_agent"}
	ann.fire("BeforeTool", delegation)
	bob.sh(0, "agent-bus send ann private")
	Equal(t, ann.useTool(), "")
	says(t, ann.fire("AfterTool", delegation), "> private")
}

func TestASubagentHasItsNameBeforeItsFirstCommand(t *testing.T) {
	t.Parallel()
	person, subagent, _ := twoAgents(t, claude)
	subagent.subagent = "s1"
	subagent.dir = person.dir
	subagent.fire("SubagentStart", nil)
	subagent.sh(0, "agent-bus claim x", `"from":"ann/main"`)
}
