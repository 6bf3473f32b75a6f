package catalog

import (
	"strings"

	"github.com/refold/refold/internal/data"
)

// A deferred projection or a subscription that cannot get past a record has a note of that among
// the positions, in a row of its own. A comma is in the row's name, and in no projection's. So an
// older release passes over such rows, and they need no new format.

// Failure is a record that could not be handled.
type Failure struct {
	Seq     int64
	Message string
}

const failurePrefix = "failure,"

// failureRow names the build too, since another may have no trouble with that record.
func failureRow(p *Projection) string { return failurePrefix + p.kept.entry }

func (s *Session) failureOf(p *Projection) *Failure {
	if !p.Deferred {
		return nil
	}
	return s.readFailure(failureRow(p))
}

// readFailure forgets a record that has been skipped since.
func (s *Session) readFailure(row string) *Failure {
	note, found := s.positions[row]
	if !found || s.IsOnSkipList(note.Seq) {
		return nil
	}
	return &Failure{Seq: note.Seq, Message: note.Fingerprint}
}

// RecordFailure notes the record at which a deferred projection has stopped.
func (s *Session) RecordFailure(p *Projection, failure Failure) error {
	return s.writeFailure(failureRow(p), failure)
}

func (s *Session) writeFailure(row string, failure Failure) error {
	const maxBytes = 1000 // Every transaction reads these rows.
	message := strings.ReplaceAll(failure.Message[:min(len(failure.Message), maxBytes)], "\x00", " ")
	return writePosition(s.Tx, s.Schema.Name, row, Position{Seq: failure.Seq, Fingerprint: strings.ToValidUTF8(message, "?")})
}

// clearFailures removes what any build has noted of a projection.
func (s *Session) clearFailures(projection string) error {
	for row := range s.positions {
		if keptEntryName.ReplaceAllString(row, "") != failurePrefix+projection {
			continue
		}
		if err := s.deletePosition(row); err != nil {
			return err
		}
	}
	return nil
}

// ForgetFailures removes every note of a failure. Whatever still fails notes that again.
func (s *Session) ForgetFailures() error {
	for row := range s.positions {
		if !strings.HasPrefix(row, failurePrefix) {
			continue
		}
		if err := s.deletePosition(row); err != nil {
			return err
		}
	}
	return nil
}

func (s *Session) deletePosition(row string) error {
	return s.Tx.Exec("DELETE FROM refold_positions WHERE history = $1 AND projection = $2", data.Text(s.Schema.Name), data.Text(row))
}
