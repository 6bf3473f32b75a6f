package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/gofrs/flock"
	"github.com/spf13/cobra"

	"github.com/refold/refold/bus"
	"github.com/refold/refold/internal/cli"
)

func (a *app) runner() *cobra.Command {
	var unchecked bool
	cmd := a.command(verb{
		use:     "run NAME -- COMMAND...",
		short:   "Start an agent under a name with its hooks in force, and release its claims when it ends",
		example: "run ann -- claude",
		args:    cobra.MinimumNArgs(2),
		needs:   writes,
	}, func(ctx context.Context, open opener, args []string) error {
		a.agent = args[0]
		child, err := a.newChild(args[1:])
		if err != nil {
			return err
		}
		agent, isKnown := agentIn(args[1:])
		switch {
		case unchecked:
		case isKnown:
			err = a.ensureHooks(ctx, agent, child)
		default:
			a.Warn("no_hooks", args[1]+" is no coding agent that agent-bus knows, so its hooks were not checked", nil)
		}
		if err != nil {
			return err
		}
		// Its claims must be released whatever signals come.
		if err := a.supervise(context.WithoutCancel(ctx), open, child, isKnown); err != nil {
			return err
		}
		a.close()
		os.Exit(exitCode(child.ProcessState))
		return nil
	})
	cmd.Flags().BoolVar(&unchecked, "unchecked", false, "start it here and now, without a check of its hooks")
	return cmd
}

// newChild passes on what the flags have said, in a form that holds in any folder.
func (a *app) newChild(command []string) (*exec.Cmd, error) {
	program, err := exec.LookPath(command[0])
	if err != nil {
		return nil, &cli.Failure{Exit: cli.ExitFailed, Code: "not_found", Message: err.Error()}
	}
	child := &exec.Cmd{Path: absolute(program), Args: command, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	child.Env = append(os.Environ(), "AGENT_BUS_AS="+a.agent)
	if !strings.Contains(a.db, "://") {
		a.db = absolute(a.db)
	}
	if !a.initialised {
		child.Env = append(child.Env, "AGENT_BUS_DB="+a.db)
	}
	if a.root != "" {
		child.Env = append(child.Env, "AGENT_BUS_ROOT="+absolute(a.root))
	}
	return child, nil
}

// programName takes claude from such words as /bin/claude and @anthropic-ai/claude-code@latest.
var programName = regexp.MustCompile(`^([a-z]+)(-cli|-code)?(@.*|\.exe|\.cmd|\.js)?$`)

// launchers are commands that run another.
var launchers = []string{"env", "npx", "bunx", "pnpm", "node", "nice", "nohup", "timeout", "caffeinate"}

func agentIn(command []string) (codingAgent, bool) {
	if !slices.Contains(launchers, filepath.Base(command[0])) {
		command = command[:1]
	}
	for _, word := range command {
		if agent, isKnown := agentNamed(programName.ReplaceAllString(filepath.Base(word), "$1")); isKnown {
			return agent, true
		}
	}
	return codingAgent{}, false
}

// ensureHooks has the child start at the top of the worktree, where its settings are. It fails if the hooks would not run even so.
func (a *app) ensureHooks(ctx context.Context, agent codingAgent, child *exec.Cmd) error {
	repository, err := outermostRepository()
	if err != nil {
		return err
	}
	_, problem := checkInstalled(ctx, agent.name, repository.worktree)
	start := launch{repository, agent.hooks, child.Args}
	problem = cmp.Or(problem, agent.refusal(start))
	if start.find(` (-w|--worktree)\b`) != "" {
		if _, err := git(ctx, "cat-file", "-e", "HEAD:"+agent.settings); err != nil {
			problem = "the worktree that it makes would lack " + agent.settings + "; commit that first"
		}
	}
	if !isOnPath("agent-bus") {
		problem = notOnPath
	}
	if problem != "" {
		message := agent.name + " was not started: " + problem + ". Or give --unchecked to start it as it is"
		return &cli.Failure{Exit: cli.ExitFailed, Code: "hooks_off", Message: message}
	}
	if existingPart(".") != repository.worktree {
		child.Dir = repository.worktree
		child.Env = append(child.Env, "PWD="+child.Dir)
		a.Warn("started_at_top", agent.name+" starts in "+child.Dir+", where its hooks are", map[string]any{"folder": child.Dir})
	}
	return nil
}

// supervise keeps the name for the child while that runs.
func (a *app) supervise(ctx context.Context, open opener, child *exec.Cmd, expectsHooks bool) error {
	b, err := open()
	if err != nil {
		return err
	}
	file, err := a.rosterFile(".")
	if err != nil {
		return err
	}
	lock := flock.New(file.path + ".run")
	defer lock.Close()
	var arrivals int
	err = file.update(ctx, a.Timeout(), func(r *roster) error {
		arrivals = r.Arrivals
		return takeName(ctx, b, r, lock)
	})
	if err != nil {
		return err
	}
	if err := runToEnd(child); err != nil {
		_ = setActive(ctx, b, file.name, false)
		return err
	}
	err = file.update(ctx, a.Timeout(), func(r *roster) error {
		if expectsHooks && r.Arrivals == arrivals {
			a.Warn("no_hook_ran", "no hook ran while "+r.name+" did, so none of its edits was claimed; see agent-bus check", nil)
		}
		names := r.names()
		if !slices.Contains(names, r.name) {
			names = append(names, r.name)
		}
		r.Sessions = nil
		return depart(ctx, b, names)
	})
	if err != nil {
		a.Warn("not_released", fmt.Sprintf("the claims of %s last until their leases end: %v", file.name, err), nil)
	}
	return nil
}

// takeName refuses a name that is in use, since the end of either agent would release the claims of both.
func takeName(ctx context.Context, b *bus.Bus, r *roster, lock *flock.Flock) error {
	isFree, err := lock.TryLock()
	if err != nil {
		return err
	}
	if !isFree || slices.ContainsFunc(r.Sessions, func(s *session) bool { return !s.Process.hasEnded(ctx) }) {
		message := "an agent is running as " + r.name + "; give this one another name"
		return &cli.Failure{Exit: cli.ExitFailed, Code: "name_in_use", Message: message}
	}
	return setActive(ctx, b, r.name, true)
}

// runToEnd passes signals on, and outlives the child. It fails only if that cannot start.
func runToEnd(child *exec.Cmd) error {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, os.Interrupt, syscall.SIGQUIT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // Under nohup the child must inherit that.
		signal.Notify(signals, syscall.SIGHUP)
	}
	if err := child.Start(); err != nil {
		return err
	}
	go func() {
		for s := range signals {
			// A terminal has sent what is typed to the child too.
			if isTyped := s == os.Interrupt || s == syscall.SIGQUIT; !isTyped || !cli.IsTerminal(os.Stdin) {
				_ = child.Process.Signal(s)
			}
		}
	}()
	err := child.Wait()
	if _, hasCode := errors.AsType[*exec.ExitError](err); hasCode {
		return nil
	}
	return err
}

// exitCode is the one that a shell would give.
func exitCode(state *os.ProcessState) int {
	if status, isStatus := state.Sys().(syscall.WaitStatus); isStatus && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}
