package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/tailscale/hujson"

	"github.com/refold/refold/internal/cli"
)

var removing = planner{planGuardsRemoval, planSettingsRemoval}

func (a *app) uninstaller() *cobra.Command {
	var hooks []string
	cmd := a.command(verb{
		use:     "uninstall",
		short:   "Remove what init added, but for the bus's history",
		example: "uninstall --hooks gemini",
		args:    cobra.NoArgs,
		needs:   findsItsOwnBus,
	}, func(ctx context.Context, _ opener, _ []string) error {
		repository, err := outermostRepository()
		if err != nil {
			return err
		}
		everything := hooks == nil
		if everything {
			hooks = hookNames()
		}
		edits, err := removing.planAll(ctx, hooks)
		if err != nil {
			return err
		}
		if err := a.apply(edits, "hook_remains"); err != nil {
			return err
		}
		a.db, err = repository.target()
		if err == nil && everything {
			err = errors.Join(os.RemoveAll(repository.targetFile()), os.RemoveAll(repository.sessionsFolder()))
		}
		if err != nil {
			return err
		}
		return a.printRemoval(slices.DeleteFunc(edits, func(e edit) bool { return e.Removed == nil }), everything)
	})
	cmd.Flags().StringSliceVar(&hooks, "hooks", nil, "remove only the hooks for `NAME,...`")
	complete(cmd, "hooks", hookNames()...)
	return cmd
}

func (a *app) printRemoval(edits []edit, everything bool) error {
	if a.piped() {
		return a.printEdits(edits)
	}
	out := cli.NewTable(cli.Stdout)
	for _, e := range edits {
		out.Row(fmt.Sprintf("changed: %s no longer runs %s at %s", e.Path, hookCommand, strings.Join(e.Removed, ", ")))
	}
	if len(edits) == 0 {
		out.Row("there were no hooks to remove")
	}
	if everything && a.db != "" {
		out.Row("the repository has no bus now; its history stays in " + cli.HidePasswords(a.db))
	}
	return out.Flush()
}

// planSettingsRemoval undoes planSettings, of this release or of an earlier one.
func planSettingsRemoval(agent codingAgent, path string) (edit, error) {
	return editSettings(path, func(s *settings, e *edit) error {
		for _, point := range agent.hooks {
			if s.removeHook("/hooks/" + point.event) {
				e.Removed = append(e.Removed, point.event)
			}
		}
		if mentionsHook(&s.root) {
			e.warning = fmt.Sprintf(addedByHand, path)
		}
		return nil
	})
}

// removeHook takes the hook out of an event's list, with whatever was made to hold it. It reports whether it found it.
func (s *settings) removeHook(list string) (found bool) {
	for entry := s.length(list) - 1; entry >= 0; entry-- {
		hooks := fmt.Sprintf("%s/%d/hooks", list, entry)
		for i := s.length(hooks) - 1; i >= 0; i-- {
			if command := literalAt(&s.root, fmt.Sprintf("%s/%d/command", hooks, i)); command != guardedCommand && command != hookCommand {
				continue
			}
			found = true
			if s.length(hooks) > 1 {
				s.removeItem(hooks, i)
			} else {
				s.removeItem(list, entry)
			}
		}
	}
	if found {
		s.removeIfMade("/hooks", strings.TrimPrefix(list, "/hooks/"))
		s.removeIfMade("", "hooks")
	}
	return found
}

// length is 0 if there is no list at a JSON pointer.
func (s *settings) length(pointer string) int {
	if value := s.root.Find(pointer); value != nil {
		if list, isList := value.Value.(*hujson.Array); isList {
			return len(list.Elements)
		}
	}
	return 0
}

func (s *settings) removeItem(pointer string, i int) {
	if list, isList := s.root.Find(pointer).Value.(*hujson.Array); isList {
		ends := func(item *hujson.Value) (before, after *hujson.Extra) { return &item.BeforeExtra, &item.AfterExtra }
		list.Elements = without(list.Elements, i, &list.AfterExtra, ends)
	}
}

// removeIfMade removes a member that is empty, and closes on a line of its own as those that init makes do.
func (s *settings) removeIfMade(pointer, name string) {
	object, isObject := s.root.Find(pointer).Value.(*hujson.Object)
	if !isObject {
		return
	}
	i := slices.IndexFunc(object.Members, func(m hujson.ObjectMember) bool { return literalAt(&m.Name, "") == name })
	text := hujson.Value{Value: object.Members[i].Value.Value}.Pack()
	if inside := text[1 : len(text)-1]; len(bytes.TrimSpace(inside)) == 0 && bytes.Contains(inside, []byte("\n")) {
		ends := func(m *hujson.ObjectMember) (before, after *hujson.Extra) {
			return &m.Name.BeforeExtra, &m.Value.AfterExtra
		}
		object.Members = without(object.Members, i, &object.AfterExtra, ends)
	}
}

// without removes an item of a list or an object. The comments before it go to whatever comes next.
func without[T any](items []T, i int, beforeClosing *hujson.Extra, ends func(*T) (before, after *hujson.Extra)) []T {
	before, _ := ends(&items[i])
	comments := withoutLastSpace(*before)
	items = slices.Delete(items, i, i+1)
	next := beforeClosing
	if i < len(items) {
		next, _ = ends(&items[i])
	} else if i > 0 {
		_, after := ends(&items[i-1])
		comments = slices.Concat(*after, comments)
		*after = nil // Anything else would give a comma before the closing bracket.
	}
	if bytes.Contains(comments, []byte("//")) && !bytes.Contains(*next, []byte("\n")) {
		comments = append(comments, '\n')
	}
	*next = slices.Concat(comments, *next)
	return items
}
