//go:build unix

package worker

import (
	"fmt"
	"os/exec"
	"syscall"
)

func shellCommand(line string) *exec.Cmd { return exec.Command("/bin/sh", "-c", line) }

// guardScript reads the id of a session, and kills its processes once its own input ends. That also happens
// if refold is killed. A program such as timeout starts a process group of its own, which only /proc shows.
const guardScript = `read -r session || exit
read -r _
kill -s KILL -- "-$session"
for stat in $(grep -ls ") . [0-9]* [0-9]* $session " /proc/[0-9]*/stat); do
	process=${stat#/proc/}
	kill -s KILL -- "-${process%/stat}" "${process%/stat}"
done`

// startConfined starts a command in a session of its own, and returns what kills all that are in that.
func startConfined(command *exec.Cmd) (kill func(), err error) {
	guard := shellCommand(guardScript)
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // An interrupt at the terminal must not reach it.
	lifeline, err := guard.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := guard.Start(); err != nil {
		return nil, err
	}
	dismissGuard := func() {
		_ = lifeline.Close()
		_ = guard.Wait()
	}
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := command.Start(); err != nil {
		dismissGuard()
		return nil, err
	}
	_, _ = fmt.Fprintln(lifeline, command.Process.Pid)
	return func() {
		_ = command.Process.Kill() // The caller waits for that one, whatever has become of the guard.
		dismissGuard()
	}, nil
}
