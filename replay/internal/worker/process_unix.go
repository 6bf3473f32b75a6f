//go:build unix

package worker

import (
	"os/exec"
	"syscall"
)

func shellCommand(line string) *exec.Cmd { return exec.Command("/bin/sh", "-c", line) }

// startConfined starts a command in a process group, and returns what kills all that are in it. The group's
// leader is a guard, which kills it too if this process ends without warning.
func startConfined(command *exec.Cmd) (kill func(), err error) {
	guard := shellCommand("read _; kill -9 0")
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err := guard.StdinPipe(); err != nil {
		return nil, err
	}
	if err := guard.Start(); err != nil {
		return nil, err
	}
	killGroup := func() {
		_ = syscall.Kill(-guard.Process.Pid, syscall.SIGKILL)
		_ = guard.Wait()
	}
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: guard.Process.Pid}
	if err := command.Start(); err != nil {
		killGroup()
		return nil, err
	}
	return func() {
		killGroup()
		// The command may have left for a group of its own, as timeout does.
		_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL)
	}, nil
}
