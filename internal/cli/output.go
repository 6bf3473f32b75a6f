package cli

import (
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/google/renameio/v2/maybe"
)

// Stdout and Stderr give up on a stalled reader once the command has been interrupted. A
// write to the files themselves would block for ever, and the signal would seem ignored.
var (
	Stdout io.Writer = interruptible{os.Stdout}
	Stderr io.Writer = interruptible{os.Stderr}
)

// interrupted is closed at the first signal.
var interrupted = make(chan struct{})

type interruptible struct{ file *os.File }

func (w interruptible) Write(p []byte) (int, error) {
	type outcome struct {
		n   int
		err error
	}
	done := make(chan outcome, 1)
	go func() {
		n, err := w.file.Write(p)
		done <- outcome{n, err}
	}()
	select {
	case o := <-done:
		return o.n, o.err
	case <-interrupted:
	}
	select {
	case o := <-done:
		return o.n, o.err
	case <-time.After(300 * time.Millisecond):
		return 0, errInterrupted
	}
}

// ReplaceFile writes a file so that no reader sees part of it. An existing file keeps its permissions, and a
// link its place. A device or a pipe is written to as it is.
func ReplaceFile(path string, content []byte, mode os.FileMode) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return os.WriteFile(path, content, mode)
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	return maybe.WriteFile(path, content, mode)
}

// PrintCommitted prints the result of work that has been committed. That work stands
// whatever becomes of the output, so a failure to print is only a warning. stands says what
// was done, and facts says it for JSON.
func (a *App) PrintCommitted(stands string, facts map[string]any, print func() error) {
	signal.Ignore(syscall.SIGPIPE) // Otherwise a closed pipe would end the process in silence.
	if err := print(); err != nil {
		a.Warn("not_printed", fmt.Sprintf("%s, but the result could not be printed: %v", stands, err), facts)
	}
}

// Warn writes a warning to standard error. Under --json it is an object, with some facts.
func (a *App) Warn(code, message string, facts map[string]any) {
	if !a.JSON {
		fmt.Fprintf(Stderr, "%s: %s\n", a.name, Printable(message))
		return
	}
	object := map[string]any{"warning": code, "message": message}
	maps.Copy(object, facts)
	_ = WriteJSON(Stderr, object)
}

// WarningLogger returns a logger that writes warnings and errors to standard error.
func (a *App) WarningLogger() *slog.Logger {
	options := &slog.HandlerOptions{Level: slog.LevelWarn}
	if a.JSON {
		return slog.New(slog.NewJSONHandler(Stderr, options))
	}
	return slog.New(slog.NewTextHandler(Stderr, options))
}
