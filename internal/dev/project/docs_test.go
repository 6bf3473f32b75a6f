package project_test

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/refold/refold/internal/dev/dbtest"
)

func read(path string) string { return string(Must(os.ReadFile(filepath.Join(root, path)))) }

func squeeze(text string) string { return strings.Join(strings.Fields(text), " ") }

var (
	fence = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	link  = regexp.MustCompile(`\]\(([^)#:]*)(#[^)]*)?\)`)
)

// TestTheManual holds each code block to something that is compiled or run.
//
//	go       stands in a Go file of the module or, if its first line names a file, is saved as that
//	js       stands in one of the examples in testdata, and so does python
//	diff     is applied to such a file
//	console  is run, and gives that output, where ... is anything
//	sh       is run by .ci/run
func TestTheManual(t *testing.T) {
	var source strings.Builder
	Check(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".go") {
			source.WriteString(squeeze(string(Must(os.ReadFile(path)))))
		}
		return err
	}))
	examples := Must(fs.Glob(os.DirFS(root), "testdata/carts-*"))
	bin := t.TempDir()
	Check(t, Build(bin, "cmd/..."))
	// The manual's sqlite3 only ever runs one statement, and a reader of the tests may not have it.
	Check(t, Build(bin, "internal/dev/damage"))
	Check(t, os.Rename(filepath.Join(bin, "damage"), filepath.Join(bin, "sqlite3")))
	for _, page := range append(Must(fs.Glob(os.DirFS(root), "docs/*/*.md")), "docs/glossary.md", "README.md") {
		t.Run(page, func(t *testing.T) {
			if page == "docs/guides/worker.md" {
				Needs(t, "node", "python3")
			}
			// A page is followed in an empty folder beside a clone.
			dir := filepath.Join(t.TempDir(), "work")
			Check(t, os.Mkdir(dir, 0o777))
			Check(t, os.Symlink(Must(filepath.Abs(root)), filepath.Join(dir, "../refold")))
			Check(t, os.Symlink(Must(filepath.Abs(root+"/testdata")), filepath.Join(dir, "testdata")))
			for _, block := range fence.FindAllStringSubmatch(read(page), -1) {
				holds := true
				switch text := block[2]; block[1] {
				case "go":
					holds = saveIfNamed(t, text, dir) || strings.Contains(source.String(), squeeze(text))
				case "js", "python":
					holds = slices.ContainsFunc(examples, func(path string) bool { return strings.Contains(read(path), text) })
				case "diff":
					holds = applyDiff(t, text, dir)
				case "console":
					runConsole(t, text, dir, bin)
				case "sh":
					for line := range strings.Lines(text) {
						command, _, _ := strings.Cut(line, " #")
						holds = holds && strings.Contains(read(".ci/run")+read("scripts/check-release"), strings.TrimSpace(command))
					}
				default:
					holds = block[1] == "text"
				}
				if !holds {
					t.Errorf("nothing checks this block:\n%s", block[0])
				}
			}
			for _, target := range link.FindAllStringSubmatch(fence.ReplaceAllString(read(page), ""), -1) {
				checkLink(t, page, target[1], target[2])
			}
		})
	}
}

func checkLink(t *testing.T, from, file, anchor string) {
	t.Helper()
	to := from
	if file != "" {
		to = filepath.Join(filepath.Dir(from), file)
	}
	Must(os.Stat(filepath.Join(root, to)))
	if anchor == "" {
		return
	}
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(read(to), -1) {
		words := regexp.MustCompile(`[^a-z0-9 -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		if "#"+strings.ReplaceAll(words, " ", "-") == anchor {
			return
		}
	}
	t.Errorf("%s has no heading %s", to, anchor)
}

// saveIfNamed puts a file in the page's module.
func saveIfNamed(t *testing.T, text, dir string) bool {
	t.Helper()
	name := regexp.MustCompile(`^// (\S+\.go)\n`).FindStringSubmatch(text)
	if name == nil {
		return false
	}
	path := filepath.Join(dir, name[1])
	Check(t, os.MkdirAll(filepath.Dir(path), 0o777))
	Check(t, os.WriteFile(path, []byte(text), 0o600))
	// With these sums, go needs to ask no server about the modules that it has already.
	Check(t, os.WriteFile(filepath.Join(dir, "go.sum"), []byte(read("go.sum")), 0o600))
	return true
}

// applyDiff applies one hunk to the file that its first line names.
func applyDiff(t *testing.T, text, dir string) bool {
	t.Helper()
	heading, hunk, _ := strings.Cut(text, "\n")
	path := filepath.Join(dir, strings.TrimPrefix(heading, "--- "))
	before, after := "", ""
	for line := range strings.Lines(hunk) {
		if line[0] != '+' {
			before += line[1:]
		}
		if line[0] != '-' {
			after += line[1:]
		}
	}
	content := string(Must(os.ReadFile(path)))
	Check(t, os.WriteFile(path, []byte(strings.Replace(content, before, after, 1)), 0o600))
	return strings.Contains(content, before)
}

func runConsole(t *testing.T, block, dir, bin string) {
	t.Helper()
	script, want := "", ""
	for line := range strings.Lines(block) {
		if command, is := strings.CutPrefix(line, "$ "); is {
			script += command
		} else {
			want += strings.ReplaceAll(regexp.QuoteMeta(line), `\.\.\.`, "(?s:.*)")
		}
	}
	shell := exec.Command("bash", "-c", script)
	shell.Dir = dir
	shell.Env = append(os.Environ(), "PATH="+bin+":"+os.Getenv("PATH"), "AGENT_BUS_DB=", "AGENT_BUS_AS=", "AGENT_BUS_ROOT=", "GOWORK=off")
	if got, _ := shell.CombinedOutput(); !regexp.MustCompile(`\A` + want + `\z`).Match(got) {
		t.Errorf("%s\ngave:\n%s", block, got)
	}
}

func TestTheManualListsEveryCode(t *testing.T) {
	var source string
	for _, pattern := range []string{"internal/cli/*.go", "replay/replaycli/*.go", "cmd/agent-bus/*.go"} {
		for _, path := range Must(fs.Glob(os.DirFS(root), pattern)) {
			source += read(path)
		}
	}
	found := regexp.MustCompile(`(?:Code: +|Code = |Err\w+, |Warn\()"([a-z_]+)"`).FindAllStringSubmatch(source, -1)
	Equal(t, len(found) > 10, true)
	for _, code := range found {
		if !strings.Contains(read("docs/reference/commands.md"), "`"+code[1]) {
			t.Errorf("docs/reference/commands.md lacks %s", code[1])
		}
	}
}
