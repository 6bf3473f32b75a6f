package catalog

import (
	"slices"
	"strings"
)

// A projection or a subscription that cannot get past a record has a note of that among the
// positions, in a row of its own. A comma is in the row's name, and in no projection's. So an
// older release passes over such rows, and they need no new format.

// Failure is a record that could not be handled.
type Failure struct {
	Seq     int64
	Message string
	// Tries is how many times in a row a subscription has failed on it, or 0 if that is not known.
	Tries int
}

const failurePrefix = "failure,"

// Failures is the notes of records that could not be handled.
type Failures struct{ s *Session }

// Failures returns the notes of records that could not be handled.
func (s *Session) Failures() Failures { return Failures{s} }

// read returns nil if there is no such note, or if its record has been skipped since.
func (f Failures) read(row string) (*Failure, error) {
	note, found := f.s.positions[row]
	if !found {
		return nil, nil
	}
	if skipped, err := f.s.History().IsSkipped(note.Seq); skipped || err != nil {
		return nil, err
	}
	return &Failure{Seq: note.Seq, Message: note.Fingerprint, Tries: int(note.Records)}, nil
}

// Note notes the record at which a projection has stopped.
func (f Failures) Note(p *Projection, failure Failure) error { return f.write(p.failureRow, failure) }

func (f Failures) write(row string, failure Failure) error {
	const maxBytes = 1000 // Every transaction reads these rows.
	message := strings.ReplaceAll(failure.Message[:min(len(failure.Message), maxBytes)], "\x00", " ")
	note := Position{Seq: failure.Seq, Fingerprint: strings.ToValidUTF8(message, "?"), Records: int64(failure.Tries)}
	f.s.positions[row] = note
	return writePosition(f.s.Tx, f.s.Schema.Name, row, note)
}

// clear removes what one build has noted of a projection, and what any has that a document does not list.
func (f Failures) clear(projection, tag string, d *document) error {
	return f.remove(func(row string) bool {
		noted := taggedName.FindStringSubmatch(row)
		if noted == nil || noted[1] != projection {
			return false
		}
		_, isKept := d.Projections[row]
		return noted[2] == tag || !isKept && d.Projections[projection].tag != noted[2]
	})
}

// forgetOfProjections removes the notes of every projection of every build, but for some of this
// one's.
func (f Failures) forgetOfProjections(spared []*Projection) error {
	return f.remove(func(row string) bool {
		isSpared := slices.ContainsFunc(spared, func(p *Projection) bool { return p.failureRow == failurePrefix+row })
		return !isSpared && !strings.HasPrefix(row, subscriptionPrefix) && !strings.HasPrefix(row, passedPrefix)
	})
}

// Forget removes every note. Whatever still fails notes that again.
func (f Failures) Forget() error { return f.remove(func(string) bool { return true }) }

// remove removes the notes that picked chooses by the rest of their rows' names.
func (f Failures) remove(picked func(row string) bool) error {
	for row := range f.s.positions {
		if rest, isNote := strings.CutPrefix(row, failurePrefix); !isNote || !picked(rest) {
			continue
		}
		if err := f.s.Positions().delete(row); err != nil {
			return err
		}
	}
	return nil
}
