// Package schemafile reads schema files, which declare an existing event log and projections over
// it in Starlark. It is a package of its own so that other programs link no Starlark.
//
// [Load] gives a replay.Schema, which works wherever one written in Go does. [Init] writes a first
// file for a database, and [Infer] compares two databases with no file. docs/reference/schema-files.md is the reference for the language.
package schemafile

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	starmath "go.starlark.net/lib/math"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/fold"
	"github.com/refold/refold/replay"
)

// Load runs a schema file, and returns what it declares. An error names the file and the line.
func Load(file string) (replay.Schema, error) {
	l := &loader{folder: filepath.Dir(file), modules: map[string]starlark.StringDict{}, declared: new(declarations)}
	l.predeclared = starlark.StringDict{
		"log":        builtin("log", l.declared.addLog),
		"table":      builtin("table", l.declared.addTable),
		"projection": builtin("projection", l.declared.addProjection),
		"decimal":    builtin("decimal", makeDecimal),
		"sum":        builtin("sum", sum),
		"round":      builtin("round", round),
		"time":       builtin("time", makeTime),
		"json":       jsonModule,
		"math":       starmath.Module,
	}
	maps.Copy(l.predeclared, replacedBuiltins)
	maps.Copy(l.predeclared, operators)

	text, err := readText(os.Open(file))
	if err != nil {
		return replay.Schema{}, fmt.Errorf("the schema file: %w", err)
	}
	if _, err := l.run(filepath.Base(file), text); err != nil {
		return replay.Schema{}, locate(err)
	}
	l.declared.closed = true
	if l.declared.log == nil {
		return replay.Schema{}, fmt.Errorf("%s: it never calls log(...); rebuild-projections --init prints a file to start from", file)
	}
	return l.declared.schema(l.code.String())
}

// loader runs a schema file, and those that it loads.
type loader struct {
	folder      string
	predeclared starlark.StringDict
	// modules has each file's globals, or nil while the file is running.
	modules  map[string]starlark.StringDict
	declared *declarations
	code     strings.Builder // of every file, for the stamps
}

var dialect = &syntax.FileOptions{Set: true, While: true, TopLevelControl: true}

func (l *loader) run(name, text string) (starlark.StringDict, error) {
	l.modules[name] = nil
	l.code.WriteString(text + "\n\x00")
	file, err := dialect.Parse(filepath.Join(l.folder, name), text, 0)
	if err != nil {
		return nil, err
	}
	replaceOperators(file)
	program, err := starlark.FileProgram(file, l.predeclared.Has)
	if err != nil {
		return nil, err
	}
	thread := newGuardedThread()
	thread.Load = l.load
	thread.begin()
	globals, err := program.Init(thread.Thread, l.predeclared)
	globals.Freeze()
	l.modules[name] = globals
	return globals, err
}

// load runs a file under the schema file's folder, once.
func (l *loader) load(_ *starlark.Thread, module string) (starlark.StringDict, error) {
	name := path.Clean(module)
	if globals, started := l.modules[name]; globals != nil {
		return globals, nil
	} else if started {
		return nil, errors.New("the files load one another in a circle")
	}
	text, err := readText(os.OpenInRoot(l.folder, name))
	if err != nil {
		return nil, fmt.Errorf("%w; load takes a path within the schema file's folder", err)
	}
	globals, err := l.run(name, text)
	return globals, locate(err)
}

// readText reads and closes a file that has just been opened. It may be UTF-16, with a byte order mark.
func readText(file *os.File, err error) (string, error) {
	const maxBytes = 1 << 20
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxBytes+1))
	switch {
	case err != nil:
		return "", err
	case len(text) > maxBytes:
		return "", fmt.Errorf("%s is over the limit of 1 MiB for a schema file", file.Name())
	case data.CheckText(string(text)) != nil:
		return "", fmt.Errorf("%s is not UTF-8 text; save it as that", file.Name())
	}
	return string(text), nil
}

// locate starts an error that arose as a file ran with the innermost line that is the author's, and ends it
// with the calls that led there.
func locate(err error) error {
	failure, ok := errors.AsType[*starlark.EvalError](err)
	if !ok {
		return err
	}
	// If the database failed, neither the file nor the record is at fault.
	if unread, ok := errors.AsType[fold.ReadError](err); ok {
		return unread
	}
	message := strings.TrimPrefix(failure.Msg, "Starlark computation cancelled: ")
	var places []string
	for _, frame := range slices.Backward(failure.CallStack) {
		if frame.Pos.Line > 0 {
			places = append(places, frame.Pos.String())
		}
	}
	switch len(places) {
	case 0:
		return errors.New(message)
	case 1:
		return fmt.Errorf("%s: %s", places[0], message)
	}
	return fmt.Errorf("%s: %s (called from %s)", places[0], message, strings.Join(places[1:], ", from "))
}
