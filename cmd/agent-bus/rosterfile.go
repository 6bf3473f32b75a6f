package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/refold/refold/bus"
)

// rosterFile keeps a roster between hooks. It is no part of the bus, since it is about one machine's
// processes. To lose it costs nothing but what it knew, so it is not synced, and a damaged one is empty.
type rosterFile struct {
	path, name string
	worktree   string // in which the caller works, or "" outside a repository
}

// rosterFile returns that of the agent's name, for a caller in a folder.
func (a *app) rosterFile(dir string) (rosterFile, error) {
	name, err := bus.AgentName(a.agent)
	if err != nil {
		return rosterFile{}, err
	}
	key := name
	if !a.initialised {
		key += " " + a.db
	}
	repository, found := findRepository(dir)
	if a.repository != nil {
		repository, found = *a.repository, true
	}
	folder := repository.sessionsFolder()
	if !found {
		cache, _ := os.UserCacheDir()
		folder = filepath.Join(cmp.Or(cache, os.TempDir()), "agent-bus")
	}
	return rosterFile{filepath.Join(folder, fmt.Sprintf("%.16x", sha256.Sum256([]byte(key)))), name, repository.worktree}, nil
}

func (f rosterFile) read() (r *roster, text []byte) {
	text, _ = os.ReadFile(f.path)
	r = &roster{name: f.name}
	if json.Unmarshal(text, r) != nil {
		return &roster{name: f.name}, nil
	}
	return r, text
}

// update stores what a function makes of the roster, even if it fails. One name's hooks take turns here, so two
// that run at once do not both give a message.
func (f rosterFile) update(ctx context.Context, timeout time.Duration, change func(*roster) error) error {
	if err := os.MkdirAll(filepath.Dir(f.path), 0o777); err != nil {
		return err
	}
	waiting, stop := context.WithTimeout(ctx, max(timeout, time.Second))
	defer stop()
	lock := flock.New(f.path + ".lock")
	if _, err := lock.TryLockContext(waiting, 2*time.Millisecond); err != nil {
		return fmt.Errorf("waiting for another hook of %s: %w", f.name, err)
	}
	defer lock.Close()
	r, before := f.read()
	err := change(r)
	return errors.Join(err, f.write(r, before))
}

func (f rosterFile) write(r *roster, before []byte) error {
	text, err := json.Marshal(r)
	if err != nil || bytes.Equal(text, before) {
		return err
	}
	if err := os.WriteFile(f.path+".new", text, 0o666); err != nil {
		return err
	}
	return os.Rename(f.path+".new", f.path)
}

// takeWorktreesName lets the commands of a session that acts as NAME/WORKTREE do so too, though they inherit NAME.
func (a *app) takeWorktreesName() {
	if file, err := a.rosterFile("."); err == nil && a.inheritsName {
		r, _ := file.read()
		a.agent = cmp.Or(r.nameIn(file.worktree), a.agent)
	}
}
