package project_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/refold/refold/internal/dev/dbtest"
)

// mayImport lists, for each package of the product, the others that it may import.
var mayImport = map[string]string{
	"internal/data":     "",
	"internal/timetext": "",
	"internal/advice":   "",
	"internal/wake":     "",
	"internal/observe":  "",
	"internal/progress": "",
	"internal/spill":    "data",
	"internal/pipeline": "data",
	"internal/backend":  "data",
	"internal/sqlite":   "data backend",
	"internal/target":   "backend sqlite link",
	"internal/document": "data",
	"internal/form":     "data timetext",
	"internal/table":    "data backend document form",
	"internal/history":  "data timetext backend pipeline table",
	"internal/fold":     "data spill table history",
	"internal/link":     "table history",

	"typedtable": "data timetext backend table link",
	"capability": "data timetext table history link typedtable",
	"projection": "data table history fold link typedtable capability",

	"replay/internal/catalog": "data advice backend observe wake table history fold",
	"replay/internal/audit":   "data backend document form table history",
	"replay/internal/worker":  "data timetext pipeline document form table history",
	"replay/internal/patch":   "data backend audit",
	"replay/schemafile":       "data timetext backend document form table history fold link target capability projection replay",
	"replay/internal/diff":    "data backend spill pipeline",
	"replay/internal/rebuild": "data backend observe spill pipeline progress table history fold catalog diff plan",
	"replay/internal/compare": "data backend document spill pipeline progress table history fold catalog diff audit patch worker rebuild",
	"replay/internal/plan":    "backend table history catalog",
	"replay/internal/live":    "data backend observe table history fold catalog plan rebuild",
	"replay/internal/follow":  "data backend observe wake history catalog live",
	"replay":                  "data advice backend document observe wake progress pipeline sqlite table history fold link target typedtable capability projection catalog plan rebuild live follow compare worker",
	"replay/postgres":         "data advice backend spill link replay",
	"replay/replaytest":       "backend link typedtable capability replay",
	"replay/replayotel":       "observe link capability replay",
	"replay/replaycli":        "backend document cli capability replay",
	"internal/cli":            "advice backend capability replay",

	// These are written as an embedder's would be.
	"bus":                    "typedtable capability projection replay",
	"replay/examples/carts":  "typedtable capability projection replay replaycli",
	"replay/examples/stores": "",
	"replay/examples/shop":   "typedtable capability projection replay postgres replayotel",
	"replay/examples/ledger": "typedtable capability projection replay",
	"replay/examples/ledger/cmd/ledger-compare": "ledger replaycli",
	"replay/examples/ledger/cmd/ledger-rebuild": "ledger replaycli",

	"cmd/agent-bus":           "cli capability replay postgres bus",
	"cmd/rebuild-projections": "postgres replaycli schemafile bus",
	"cmd/replay-and-compare":  "postgres replaycli schemafile bus",
}

// listPackages returns a field of go list for each package of the product.
func listPackages(field string) map[string][]string {
	out := Must(exec.Command("go", "list", "-f", `{{if .GoFiles}}{{.ImportPath}} {{join .`+field+` " "}}{{end}}`, module+"...").Output())
	packages := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(out), module, "./")) {
		if paths := strings.Fields(line); len(paths) > 0 && !strings.HasPrefix(line, "./internal/dev/") {
			packages[strings.TrimPrefix(paths[0], "./")] = paths[1:]
		}
	}
	return packages
}

func TestImportsGoOneWay(t *testing.T) {
	packages := listPackages("Imports")
	Equal(t, len(packages), len(mayImport))
	for pkg, imports := range packages {
		allowed, listed := mayImport[pkg]
		if !listed {
			t.Errorf("say what %s may import", pkg)
		}
		for _, path := range imports {
			if strings.HasPrefix(path, "./") && !slices.Contains(strings.Fields(allowed), filepath.Base(path)) {
				t.Errorf("%s must not import %s", pkg, path)
			}
		}
	}
}

func TestHeavyDependenciesAreOptIn(t *testing.T) {
	onlyIn := map[string]string{
		"rapid": "", "prometheus": "", "hujson": "", "go-cmp": "", "go-internal": "", "cockroachdb": "",
		"opentelemetry": "replay/replayotel",
		"starlark":      "replay/schemafile", "shopspring": "replay/schemafile",
		"jackc": "replay/postgres",
		"spf13": "replay/replaycli", "progressbar": "replay/replaycli", "x/term": "replay/replaycli",
		"testing": "replay/replaytest",
	}
	packages := listPackages("Deps")
	for _, pkg := range public {
		for _, path := range packages[pkg] {
			for dependency, home := range onlyIn {
				if strings.Contains(path, dependency) && pkg != home {
					t.Errorf("%s must not link %s", pkg, path)
				}
			}
		}
	}
}

func TestAProgramThatImportsOnlyReplayLinksNothingHeavy(t *testing.T) {
	linked := strings.Join(listPackages("Deps")["replay"], " ")
	Equal(t, strings.Contains(linked, "go-sqlite3"), true)
	Equal(t, regexp.MustCompile(`pgx|starlark|opentelemetry|cobra`).FindAllString(linked, -1), nil)
}

func TestSQLStaysWhereItBelongs(t *testing.T) {
	anySQL := regexp.MustCompile(`\b(SELECT|INSERT|UPDATE|DELETE|CREATE|ALTER|DROP|FROM|WHERE)\b.`)
	dialect := regexp.MustCompile(`(?i)PRAGMA|sqlite_schema|WITHOUT ROWID|\bpg_\w|"BINARY"`)
	ownTables := regexp.MustCompile(`refold_(format|catalog|positions)`)
	for pkg := range mayImport {
		isBackend := pkg == "internal/sqlite" || pkg == "replay/postgres"
		const others = "internal/backend internal/table internal/history replay/internal/catalog replay/internal/audit " +
			"replay/internal/patch replay/schemafile"
		holdsSQL := isBackend || slices.Contains(strings.Fields(others), pkg)
		for _, text := range stringLiterals(pkg) {
			switch {
			case anySQL.MatchString(text) && !holdsSQL && !strings.Contains(text, "one SELECT"):
				t.Errorf("%s holds SQL: %s", pkg, text)
			case dialect.MatchString(text) && !isBackend:
				t.Errorf("%s holds a dialect: %s", pkg, text)
			case ownTables.MatchString(text) && !isBackend && pkg != "replay/internal/catalog":
				t.Errorf("%s names the catalog's tables: %s", pkg, text)
			}
		}
	}
}

func stringLiterals(pkg string) (literals []string) {
	for _, path := range Must(filepath.Glob(filepath.Join(root, pkg, "*.go"))) {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		for node := range ast.Preorder(Must(parser.ParseFile(token.NewFileSet(), path, nil, 0))) {
			if literal, ok := node.(*ast.BasicLit); ok && literal.Kind == token.STRING {
				literals = append(literals, literal.Value)
			}
		}
	}
	return literals
}
