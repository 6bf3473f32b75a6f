package worker

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/history"
)

// maxLine is twice the largest row that a handler can put.
const maxLine = 32 << 20

// A worker that makes more writes than these allow is taken to be in a loop.
const spareWrites, writesForEachRecord = 1_000_000, 100

// output reads all that a worker writes.
type output struct {
	process  *process
	dog      *watchdog
	job      Job
	input    *Input
	pipe     *bufio.Reader
	line     []byte
	wasBlank bool // the line before was

	writes, flushedWrites int64 // so far, and at the last answer to a flush
}

func newOutput(p *process, dog *watchdog, job Job, input *Input) *output {
	return &output{process: p, dog: dog, job: job, input: input, pipe: bufio.NewReaderSize(watched{dog, p.stdout.Read}, 64<<10)}
}

func (o *output) readAll() error {
	for {
		err := o.readLine()
		if errors.Is(err, io.EOF) {
			return o.finish()
		}
		if err != nil {
			return err
		}
		if err := o.obey(); err != nil {
			return err
		}
	}
}

// readLine leaves whatever follows the last newline as the line, when it returns io.EOF.
func (o *output) readLine() error {
	o.line = o.line[:0]
	for {
		part, err := o.pipe.ReadSlice('\n')
		if len(o.line)+len(part) > maxLine {
			return failure("it wrote a line of over %d MiB, which starts %.80q; write one row on each line", maxLine>>20, o.line[:320])
		}
		o.line = append(o.line, part...)
		if !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
}

// finish judges a worker whose output has ended. A crash loses output, so it does not show which record was at fault.
func (o *output) finish() error {
	o.dog.beginWait()
	<-o.process.exited
	o.dog.endWait()
	if o.process.exitErr != nil {
		return failure("it ended with %v; its stderr may say why", o.process.exitErr)
	}
	o.wasBlank = false // There is usually nothing after the last newline.
	if err := o.obey(); err != nil {
		return err
	}
	switch {
	case o.process.leftInput():
		return failure("it exited before it had read all of its input; it must read until that ends")
	case o.input.answer() != nil:
		return failure(`it exited without answering a flush; it must answer each {"flush":true} with {"flushed":true}`)
	case o.writes > o.flushedWrites:
		return failure("it wrote rows after its last answer to a flush; it must write them before that")
	}
	return nil
}

// message is any line that a worker may write.
type message struct {
	Put     *string                   `json:"put"`
	Delete  *string                   `json:"delete"`
	Error   *string                   `json:"error"`
	Flushed bool                      `json:"flushed"`
	Row     map[string]jsontext.Value `json:"row"`
	Seq     jsontext.Value            `json:"seq"`
}

// A line is known to be UTF-8, so all that the second option allows is the escape of half a surrogate pair.
var strictly = json.JoinOptions(json.RejectUnknownMembers(true), jsontext.AllowInvalidUTF8(true))

// parse reports false if a line is not the protocol.
func parse(line []byte) (m message, ok bool) {
	if !utf8.Valid(line) || json.Unmarshal(line, &m, strictly) != nil {
		return m, false
	}
	verbs := []bool{m.Put != nil, m.Delete != nil, m.Error != nil, m.Flushed}
	verbs = slices.DeleteFunc(verbs, func(isGiven bool) bool { return !isGiven })
	return m, len(verbs) == 1 && (m.Row != nil) == (m.Put != nil || m.Delete != nil)
}

// seqOf returns history.Start if a message names no record.
func (o *output) seqOf(m *message) (int64, error) {
	if m.Seq == nil || m.Seq.Kind() == 'n' {
		return history.Start, nil
	}
	seq, isInteger := decodeValue(m.Seq, &data.Column{Type: data.TypeInt})
	if !isInteger || !o.input.mayHaveSent(seq.Int) {
		return history.Start, fmt.Errorf("its seq is %.80s, and must be that of a record which it was sent", m.Seq)
	}
	return seq.Int, nil
}

// obey acts on the line that has been read.
func (o *output) obey() error {
	line := bytes.TrimSpace(bytes.TrimPrefix(o.line, []byte("\ufeff")))
	if len(line) == 0 && !o.wasBlank { // A run of them would keep the watchdog quiet for ever.
		o.wasBlank = true
		return nil
	}
	o.wasBlank = false
	m, isProtocol := parse(line)
	switch {
	case !isProtocol:
		const format = "it wrote %.200q, which is not a put, a delete, an error or the answer to a flush; write anything else to stderr"
		return failure(format, line)
	case m.Error != nil:
		return o.reported(&m)
	case m.Flushed:
		return o.answerFlush()
	}
	seq, seqErr := o.seqOf(&m)
	write, err := decodeWrite(&m, seq, o.job.Tables)
	if err := cmp.Or(err, seqErr); err != nil {
		return failure("it wrote %.200q: %v", line, err)
	}
	o.writes++
	if records := o.input.records.Load(); o.writes > spareWrites+writesForEachRecord*records {
		const format = "it made %d writes for %d records, and so may be in a loop; if it is not, have it write only each key's last row"
		return failure(format, o.writes, records)
	}
	return o.job.Take(write)
}

// reported returns the error that a worker has told of. The cause is seldom the record, so it is not a bad one to skip.
func (o *output) reported(m *message) error {
	if seq, _ := o.seqOf(m); seq != history.Start {
		return fmt.Errorf("%w at record %d: %.8000s", ErrFailed, seq, *m.Error)
	}
	return failure("%.8000s", *m.Error)
}

func (o *output) answerFlush() error {
	then := o.input.answer()
	if then == nil {
		return failure("it answered a flush that had not been sent; it must answer each one once")
	}
	o.flushedWrites = o.writes
	return then()
}
