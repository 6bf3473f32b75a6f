package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/refold/refold/internal/cli"
)

// finding is what check says of one part of the set-up.
type finding struct {
	Part   string `json:"part"`
	State  string `json:"state"` // ok, absent or wrong
	Detail string `json:"detail"`
}

const stateOK, stateAbsent, stateWrong = "ok", "absent", "wrong"

// judged is wrong if there is a problem.
func judged(part, detail, problem string) finding {
	if problem != "" {
		return finding{part, stateWrong, problem}
	}
	return finding{part, stateOK, detail}
}

func (a *app) checker() *cobra.Command {
	return a.command(verb{
		use:     "check",
		short:   "Say which hooks are installed in this worktree, and what would keep them from running",
		example: "check",
		args:    cobra.NoArgs,
		needs:   findsItsOwnBus,
	}, func(ctx context.Context, open opener, _ []string) error {
		repository, err := outermostRepository()
		if err != nil {
			return err
		}
		findings := append([]finding{a.checkBus(open), checkPath()}, checkHooks(ctx, repository)...)
		err = printTable(a, findings, nil, []string{"PART", "STATE", "DETAIL"}, func(f finding) []string {
			return []string{f.Part, f.State, f.Detail}
		})
		if err == nil && slices.ContainsFunc(findings, func(f finding) bool { return f.State == stateWrong }) {
			return cli.ErrNo
		}
		return err
	})
}

func (a *app) checkBus(open opener) finding {
	err := a.useRepositoryAt(".")
	if err == nil && a.db == "" {
		return finding{"bus", stateWrong, "this repository has none; run agent-bus init"}
	}
	if err == nil {
		_, err = open()
	}
	if err != nil {
		return finding{"bus", stateWrong, cli.HidePasswords(err.Error())}
	}
	return finding{"bus", stateOK, cli.HidePasswords(a.db)}
}

func checkPath() finding {
	path, err := exec.LookPath("agent-bus")
	if err != nil {
		return finding{"command", stateWrong, notOnPath}
	}
	return finding{"command", stateOK, path}
}

// checkHooks takes hooks for missing if another worktree has them, or if there are none at all.
func checkHooks(ctx context.Context, repository gitRepository) (findings []finding) {
	for _, name := range hookNames() {
		everywhere, err := removing.planAll(ctx, []string{name})
		if err == nil && !slices.ContainsFunc(everywhere, func(e edit) bool { return e.installed }) {
			findings = append(findings, finding{name, stateAbsent, "agent-bus init --hooks " + name + " installs its hooks"})
			continue
		}
		file, problem := checkInstalled(ctx, name, repository.worktree)
		if agent, isAgent := agentNamed(name); isAgent && isOnPath(name) {
			problem = cmp.Or(problem, agent.refusal(launch{repository: repository, hooks: agent.hooks}))
			file += "; to let it answer with no person there, " + agent.permission
		}
		findings = append(findings, judged(name, file, problem))
	}
	if !slices.ContainsFunc(findings, func(f finding) bool { return f.State != stateAbsent }) {
		return append(findings, finding{"hooks", stateWrong, "none is installed, so agents claim nothing by themselves"})
	}
	if existingPart(".") != repository.worktree {
		const below = "an agent that starts below the top of the worktree misses its hooks; start it with agent-bus run"
		findings = append(findings, finding{"folder", stateWrong, below})
	}
	return findings
}

// checkInstalled returns the file that has one program's hooks, and what is wrong with it, or "".
func checkInstalled(ctx context.Context, name, worktree string) (file, problem string) {
	e, err := installing.plan(ctx, name, worktree)
	if err != nil {
		return "", strings.TrimSuffix(err.Error(), ". Nothing was changed")
	}
	if _, err := os.Stat(e.Path); len(e.Added) > 0 && err != nil {
		return e.Path, fmt.Sprintf("%s does not exist; run agent-bus init --hooks %s", e.Path, name)
	}
	if len(e.Added) > 0 {
		const format = "%s lacks this release's hook at %s; run agent-bus init --hooks %s"
		return e.Path, fmt.Sprintf(format, e.Path, strings.Join(e.Added, ", "), name)
	}
	return e.Path, ""
}
