package main

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// roster lists the live sessions that were given one name. An agent passes its name on to those that it starts, so
// there can be several.
//
// Sessions in one worktree have one copy of each file, so they share a name and its claims. The oldest of them gets the
// mail, and the last to end releases the claims. A session in another worktree acts as NAME/WORKTREE.
type roster struct {
	Sessions []*session // oldest first
	Arrivals int        // counts all that there have been

	name string
}

// session is a conversation of a coding agent, or a subagent within one, in one worktree.
type session struct {
	ID, Subagent string
	Process      agentProcess
	Worktree     string
	Agent        string // the name that it acts under
	NeedsPrimer  bool
	// Delegations has the tools that are running subagents. Their events must not take the session's mail.
	Delegations []string
	Watch       watch
}

// enter returns the session that an event belongs to, and whether it is new.
func (r *roster) enter(ctx context.Context, e hookEvent, worktree string) (_ *session, isNew bool) {
	caller := callingProcess(ctx)
	earlier := slices.Clone(r.Sessions)
	r.dropCrashed(ctx, e.Session, caller)
	r.followNewID(e, caller)
	for _, s := range slices.Backward(r.Sessions) {
		if s.ID != e.Session || s.Subagent != e.Subagent || s.Process != caller {
			continue
		}
		if e.moment == beforeEdit && s == r.oldest(r.name) {
			s.Worktree = worktree // The name goes where its first session works.
		}
		if e.moment != beforeEdit || s.Worktree == worktree {
			return s, false
		}
	}
	s := &session{ID: e.Session, Subagent: e.Subagent, Process: caller, Worktree: worktree, Agent: r.nameForNew(worktree)}
	s.NeedsPrimer = s.Agent != r.name
	// It knows what others of its name have held, even if they have crashed.
	if i := slices.IndexFunc(earlier, func(other *session) bool { return other.Agent == s.Agent }); i >= 0 {
		w := earlier[i].Watch
		s.Watch = watch{Seen: w.Seen, Held: maps.Clone(w.Held), Lost: maps.Clone(w.Lost)}
	}
	r.Sessions = append(r.Sessions, s)
	r.Arrivals++
	return s, true
}

// dropCrashed keeps a session that the caller has resumed. The claims of the rest end with their leases.
func (r *roster) dropCrashed(ctx context.Context, id string, caller agentProcess) {
	var live []*session
	for _, s := range r.Sessions {
		crashed := s.Process != caller && s.Process.hasEnded(ctx)
		if crashed && s.ID == id {
			s.Process = caller
		}
		if !crashed || s.ID == id {
			live = append(live, s)
		}
	}
	r.Sessions = live
}

// followNewID allows for a process that turns to another conversation without ending the last.
func (r *roster) followNewID(e hookEvent, caller agentProcess) {
	isKnown := slices.ContainsFunc(r.Sessions, func(s *session) bool { return s.ID == e.Session })
	if isKnown || e.Source == "startup" || e.Subagent != "" || e.moment == atEnd {
		return
	}
	if i := slices.IndexFunc(r.Sessions, func(s *session) bool { return s.Process == caller && s.Subagent == "" }); i >= 0 {
		r.Sessions[i].ID = e.Session
	}
}

func (s *session) noteDelegations(e hookEvent) {
	i := slices.Index(s.Delegations, e.Tool)
	switch {
	case e.moment == beforeDelegation:
		s.Delegations = append(s.Delegations, e.Tool)
	case e.moment == afterTool && i >= 0:
		s.Delegations = slices.Delete(s.Delegations, i, i+1)
	case e.Tool == "": // A tool that was refused has no event after it.
		s.Delegations = nil
	}
}

// oldest returns the session that gets an agent's mail, or nil.
func (r *roster) oldest(agent string) *session {
	if i := slices.IndexFunc(r.Sessions, func(s *session) bool { return s.Agent == agent }); i >= 0 {
		return r.Sessions[i]
	}
	return nil
}

// nameIn returns the name of the sessions in a worktree, or "" if it has none.
func (r *roster) nameIn(worktree string) string {
	if i := slices.IndexFunc(r.Sessions, func(s *session) bool { return s.Worktree == worktree }); i >= 0 {
		return r.Sessions[i].Agent
	}
	return ""
}

var unfitForName = regexp.MustCompile(`[^a-z0-9_.-]+`)

func (r *roster) nameForNew(worktree string) string {
	if name := r.nameIn(worktree); name != "" {
		return name
	}
	if r.oldest(r.name) == nil {
		return r.name
	}
	const longest = 32
	folder := unfitForName.ReplaceAllString(strings.ToLower(filepath.Base(worktree)), "-")
	stem := r.name + "/" + folder[:min(len(folder), longest)]
	name := stem
	for n := 2; r.oldest(name) != nil; n++ {
		name = fmt.Sprint(stem, "-", n)
	}
	return name
}

// end removes a subagent, or a session with its subagents. It returns the names that no session has any more.
func (r *roster) end(ended *session) (unused []string) {
	before := r.names()
	r.Sessions = slices.DeleteFunc(r.Sessions, func(s *session) bool {
		return s.ID == ended.ID && s.Process == ended.Process && (ended.Subagent == "" || s.Subagent == ended.Subagent)
	})
	return slices.DeleteFunc(before, func(name string) bool { return r.oldest(name) != nil })
}

func (r *roster) names() (names []string) {
	for _, s := range r.Sessions {
		if !slices.Contains(names, s.Agent) {
			names = append(names, s.Agent)
		}
	}
	return names
}
