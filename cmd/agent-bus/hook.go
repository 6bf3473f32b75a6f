package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/refold/refold/bus"
	"github.com/refold/refold/internal/cli"
)

// To a coding agent, an exit code of 2 blocks the edit or the prompt, and any other is a warning.
const exitWarn, exitBlock = 1, 2

func block(format string, args ...any) error {
	return &cli.Failure{Exit: exitBlock, Code: "blocked", Message: fmt.Sprintf(format, args...)}
}

func (a *app) hook() *cobra.Command {
	var ttl time.Duration
	cmd := a.command(verb{
		use:     "hook [pre-commit]",
		short:   "Act on a coding agent's event, or guard a commit",
		example: "hook < event.json",
		args:    cobra.MatchAll(cobra.MaximumNArgs(1), cobra.OnlyValidArgs),
		needs:   findsItsOwnBus,
	}, func(ctx context.Context, _ opener, args []string) error {
		if len(args) > 0 {
			return a.guardCommit(ctx)
		}
		err := a.handleEvent(ctx, ttl)
		if _, blocks := errors.AsType[*cli.Failure](err); err == nil || blocks {
			return err
		}
		return &cli.Failure{Exit: exitWarn, Code: "hook_failed", Message: err.Error(), Cause: err}
	})
	cmd.ValidArgs = []string{"pre-commit"}
	cmd.Flags().DurationVar(&ttl, "ttl", 30*time.Minute, "the lease that an edit takes, unless you have a longer one")
	return cmd
}

func (a *app) handleEvent(ctx context.Context, ttl time.Duration) error {
	var event hookEvent
	if cli.IsTerminal(os.Stdin) {
		return errors.New("a coding agent runs this, with an event on its input; agent-bus init --hooks sets that up")
	}
	// The event is read even when it is not wanted, so that its writer meets no closed pipe.
	err := json.NewDecoder(os.Stdin).Decode(&event)
	if a.agent == "" {
		return nil
	}
	if err != nil {
		return fmt.Errorf("standard input is not a hook's event in JSON: %w", err)
	}
	if wanted, err := event.interpret(); !wanted {
		return err
	}
	dir := cmp.Or(event.Dir, ".")
	if err := a.locateForHook(dir, event.files...); err != nil {
		return err
	}
	if a.db == "" {
		return warnOfNoBus(event)
	}
	resources, err := a.editedResources(event.files)
	if err == nil && event.moment == beforeEdit && len(resources) == 0 {
		return nil
	}
	if err == nil {
		err = a.actInSession(ctx, &hookCall{event: event, resources: resources, ttl: ttl}, dir)
	}
	if _, blocked := errors.AsType[*cli.Failure](err); err == nil || blocked || event.moment != beforeEdit {
		return err
	}
	return block("%s could not be claimed, so another agent may be editing it: %v", strings.Join(event.files, ", "), err)
}

// hookCall is one run of the hook.
type hookCall struct {
	event     hookEvent
	resources []string // that are about to be edited
	ttl       time.Duration

	bus     *bus.Bus
	roster  *roster
	session *session
}

func (a *app) actInSession(ctx context.Context, h *hookCall, dir string) error {
	file, err := a.rosterFile(dir)
	if err != nil {
		return err
	}
	h.bus, err = a.open(ctx, writes)
	if err != nil {
		return err
	}
	return file.update(ctx, a.Timeout(), func(r *roster) error {
		h.roster = r
		return h.act(ctx, file.worktree)
	})
}

func (h *hookCall) act(ctx context.Context, worktree string) error {
	s, isNew := h.roster.enter(ctx, h.event, worktree)
	h.session = s
	s.noteDelegations(h.event)
	if h.event.moment == atEnd || h.event.moment == atEndOfSubagent && s.Subagent != "" {
		return depart(ctx, h.bus, h.roster.end(s))
	}
	if h.event.moment == atStart || isNew && s.Agent != h.roster.name {
		if err := setActive(ctx, h.bus, s.Agent, true); err != nil {
			return err
		}
	}
	if err := h.keepClaims(ctx); err != nil {
		return err
	}
	switch h.event.moment {
	case atStart:
		return h.greet(ctx)
	case beforeEdit:
		return h.claimForEdit(ctx)
	case atPrompt, afterTool:
		return h.giveNews(ctx)
	case atEndOfTurn:
		return h.prolongForMail(ctx)
	default:
		return nil
	}
}

// locateForHook looks for the repository around the files, and then around the agent's folder. With a bus
// that is given, any repository will do as the files' root.
func (a *app) locateForHook(dir string, files ...string) error {
	for _, path := range append(slices.Clip(files), dir) {
		if err := a.useRepositoryAt(path); err != nil || a.repository != nil {
			return err
		}
	}
	if repository, found := findRepository(dir); found {
		a.repository = &repository
	} else {
		a.root = cmp.Or(a.root, dir)
	}
	return nil
}
