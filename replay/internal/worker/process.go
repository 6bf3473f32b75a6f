package worker

import (
	"os"
	"sync"
)

// process is a running worker, with the pipes to it.
type process struct {
	stdin, stdout *os.File
	// unread is the worker's end of stdin. Keeping it open shows what the worker leaves there.
	unread *os.File

	kill    func()
	exited  chan struct{}
	exitErr error // once it has exited
}

func start(line string) (_ *process, err error) {
	p := &process{exited: make(chan struct{})}
	p.unread, p.stdin, err = os.Pipe()
	if err != nil {
		return nil, err
	}
	if err := p.startShell(line); err != nil {
		p.closePipes()
		return nil, err
	}
	return p, nil
}

func (p *process) startShell(line string) error {
	stdout, workersEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer workersEnd.Close()
	p.stdout = stdout
	shell := shellCommand(line)
	shell.Stdin, shell.Stdout, shell.Stderr = p.unread, workersEnd, os.Stderr
	kill, err := startConfined(shell)
	if err != nil {
		return err
	}
	p.kill = sync.OnceFunc(kill)
	go func() {
		p.exitErr = shell.Wait()
		p.kill() // Whatever it has left running could keep stdout open.
		close(p.exited)
	}()
	return nil
}

// stop ends the worker, and any wait for it.
func (p *process) stop() {
	p.kill()
	<-p.exited
	p.closePipes()
}

func (p *process) closePipes() {
	for _, pipe := range []*os.File{p.stdin, p.stdout, p.unread} {
		_ = pipe.Close() // It may be closed already, or nil.
	}
}

// leftInput reports whether a worker that has exited was sent more than it read. It waits for stdin
// to be written or closed.
func (p *process) leftInput() bool {
	n, _ := p.unread.Read(make([]byte, 1))
	return n > 0
}
