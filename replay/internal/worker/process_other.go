//go:build !unix

package worker

import "os/exec"

func shellCommand(line string) *exec.Cmd { return exec.Command("cmd", "/C", line) }

// startConfined starts a command, and returns what kills it. Its children are left to notice that their pipes have closed.
func startConfined(command *exec.Cmd) (kill func(), err error) {
	return func() { _ = command.Process.Kill() }, command.Start()
}
