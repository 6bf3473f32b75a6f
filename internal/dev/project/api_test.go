// Package project_test checks the project as a whole: its API, its imports and its manual.
package project_test

import (
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/refold/refold/internal/dev/dbtest"
)

const root, module = "../../..", "github.com/refold/refold/"

// public is in the order of importing: each may import only those before it.
var public = []string{
	"typedtable", "capability", "projection", "replay",
	"replay/replaycli", "replay/replaytest", "replay/replayotel", "replay/postgres", "replay/schemafile", "bus",
}

var update = flag.Bool("update", false, "rewrite testdata/api.txt")

func TestTheAPIIsAsListed(t *testing.T) {
	var listing []string
	for _, pkg := range public {
		var lines []string
		for _, path := range Must(filepath.Glob(filepath.Join(root, pkg, "*.go"))) {
			if !strings.HasSuffix(path, "_test.go") {
				lines = append(lines, exported(Must(parser.ParseFile(token.NewFileSet(), path, nil, 0)))...)
			}
		}
		slices.Sort(lines)
		for _, line := range lines {
			listing = append(listing, pkg+": "+line)
		}
	}
	path := filepath.Join(root, "testdata/api.txt")
	// Each earlier release's lines are promised whatever becomes of the listing.
	for _, promised := range []string{"testdata/api-release1.txt", "testdata/api-release2.txt", "testdata/api.txt"} {
		for line := range strings.Lines(read(promised)) {
			if !slices.Contains(listing, strings.TrimSpace(line)) {
				t.Fatalf("%s promises what has gone: %s", promised, line)
			}
		}
	}
	if *update {
		Check(t, os.WriteFile(path, []byte(strings.Join(listing, "\n")+"\n"), 0o600))
	}
	t.Log("Each line is a promise. After an addition, run go test ./internal/dev/project -update.")
	Equal(t, listing, strings.Split(strings.TrimSpace(string(Must(os.ReadFile(path)))), "\n"))
}

func typeParameters(list *ast.FieldList) string {
	if list == nil {
		return ""
	}
	return "[" + strings.Trim(strings.TrimPrefix(types.ExprString(&ast.FuncType{Params: list}), "func"), "()") + "]"
}

func exported(file *ast.File) (lines []string) {
	for _, decl := range file.Decls {
		switch d := decl.(type) {
		case *ast.FuncDecl:
			name := "func " + d.Name.Name
			if d.Recv != nil {
				receiver := types.ExprString(d.Recv.List[0].Type)
				if name = "method (" + receiver + ") " + d.Name.Name; !ast.IsExported(strings.TrimPrefix(receiver, "*")) {
					continue
				}
			}
			if d.Name.IsExported() {
				lines = append(lines, name+typeParameters(d.Type.TypeParams)+strings.TrimPrefix(types.ExprString(d.Type), "func"))
			}
		case *ast.GenDecl:
			var earlier []string // in a group of constants, whose order gives their values
			for _, spec := range d.Specs {
				if s, ok := spec.(*ast.TypeSpec); ok && s.Name.IsExported() {
					lines = append(lines, exportedType(s)...)
				} else if s, ok := spec.(*ast.ValueSpec); ok && s.Names[0].IsExported() {
					lines = append(lines, d.Tok.String()+" "+s.Names[0].Name+value(d.Tok, s, earlier))
					earlier = append(earlier, s.Names[0].Name)
				}
			}
		}
	}
	return lines
}

func value(kind token.Token, s *ast.ValueSpec, earlier []string) string {
	if len(s.Values) == 0 {
		return " after " + earlier[len(earlier)-1]
	} else if literal, ok := s.Values[0].(*ast.CompositeLit); ok {
		return " " + types.ExprString(literal.Type)
	} else if kind == token.CONST {
		return " " + types.ExprString(s.Type) + " = " + types.ExprString(s.Values[0])
	}
	return ""
}

func exportedType(s *ast.TypeSpec) []string {
	name := "type " + s.Name.Name + typeParameters(s.TypeParams)
	fields, isStruct := s.Type.(*ast.StructType)
	if !isStruct {
		return []string{name + " " + types.ExprString(s.Type)}
	}
	lines := []string{name + " struct"}
	for _, f := range fields.Fields.List {
		detail := types.ExprString(f.Type)
		if f.Tag != nil {
			detail += " " + f.Tag.Value
		}
		if f.Names == nil && ast.IsExported(detail) {
			lines = append(lines, "field "+s.Name.Name+" embeds "+detail)
		}
		for _, field := range f.Names {
			if field.IsExported() {
				lines = append(lines, "field "+s.Name.Name+"."+field.Name+" "+detail)
			}
		}
	}
	return lines
}
