package main

import (
	"context"
	"os"
	"slices"

	"github.com/shirou/gopsutil/v4/process"
)

// agentProcess is the process of a coding agent. Its name tells it from a later one that has its id.
type agentProcess struct {
	ID   int32
	Name string
}

// wrappers are the programs through which a coding agent may run a hook.
var wrappers = []string{"sh", "bash", "dash", "ash", "zsh", "ksh", "fish", "env", "timeout", "cmd.exe", "powershell.exe", "pwsh.exe"}

// callingProcess returns the one that has run this hook, or the zero one if that cannot be told.
func callingProcess(ctx context.Context) agentProcess {
	for id := int32(os.Getppid()); id > 0; {
		p := process.Process{Pid: id}
		name, _ := p.NameWithContext(ctx)
		if !slices.Contains(wrappers, name) {
			return agentProcess{id, name}
		}
		id, _ = p.PpidWithContext(ctx)
	}
	return agentProcess{}
}

// hasEnded is false of a process that could not be told, since its session may still need its claims.
func (a agentProcess) hasEnded(ctx context.Context) bool {
	if a.Name == "" {
		return false
	}
	p := process.Process{Pid: a.ID}
	name, _ := p.NameWithContext(ctx)
	status, _ := p.StatusWithContext(ctx)
	return name != a.Name || slices.Contains(status, process.Zombie)
}
