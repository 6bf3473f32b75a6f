package worker

import (
	"bufio"
	"sync"
	"sync/atomic"
)

// Input is what a worker reads. Its methods never wait for an answer.
type Input struct {
	process *process
	dog     *watchdog
	pipe    *bufio.Writer
	encoder encoder
	// These count the records that have been sent, and give the seqs of the first and the last.
	records, first, last atomic.Int64

	mutex      sync.Mutex
	unanswered []func() error // what follows each flush that has yet to be answered
}

func newInput(p *process, dog *watchdog) *Input {
	// A slow worker shows life only when it has taken a whole buffer, so that is small.
	return &Input{process: p, dog: dog, pipe: bufio.NewWriterSize(watched{dog, p.stdin.Write}, 16<<10)}
}

func (in *Input) sendAll(feed func(*Input) error) error {
	defer in.dog.beginWait() // From here on it is for the worker to act.
	if err := feed(in); err != nil {
		return err
	}
	if err := in.pipe.Flush(); err != nil {
		return err
	}
	return in.process.stdin.Close()
}

// Send sends a record.
func (in *Input) Send(record Record) error {
	line, err := in.encoder.encode(record)
	if err != nil {
		return err
	}
	if in.records.Load() == 0 {
		in.first.Store(record.Seq)
	}
	in.last.Store(record.Seq)
	in.records.Add(1)
	_, err = in.pipe.Write(line)
	return err
}

// mayHaveSent reports whether a seq is within those of the records so far.
func (in *Input) mayHaveSent(seq int64) bool { return in.first.Load() <= seq && seq <= in.last.Load() }

// Flush asks for the writes of all the records so far. Once the job has taken those, and no others, its
// goroutine calls then.
func (in *Input) Flush(then func() error) {
	in.mutex.Lock()
	in.unanswered = append(in.unanswered, then)
	in.mutex.Unlock()
	_, _ = in.pipe.WriteString(`{"flush":true}` + "\n") // The next write would report a failure too.
}

// answer returns what follows the oldest flush that had no answer, or nil if there is none.
func (in *Input) answer() (then func() error) {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	if len(in.unanswered) > 0 {
		then = in.unanswered[0]
		in.unanswered = in.unanswered[1:]
	}
	return then
}
