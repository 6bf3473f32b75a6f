package backend

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"strings"

	"github.com/refold/refold/internal/data"
)

// Stager makes the empty tables that a rebuild loads.
type Stager interface {
	// Stage is for a rebuild that loads and publishes in this transaction.
	Stage([]Replacement) (Staged, error)
	// StageOnline is for one that goes on in later transactions, beside writers.
	StageOnline([]Replacement) (Staged, error)
}

// Replacement is a table that a rebuild will give new rows.
type Replacement struct {
	Table    *data.Shape
	Existing *Table // the live table, or nil
	// NewName and AuxName are unused names for the back end's scratch tables. After
	// an online rebuild, whatever has them is dropped.
	NewName, AuxName string
}

// ScratchName matches the name of any scratch table, whichever release made it.
var ScratchName = regexp.MustCompile(`^refold_((new|aux)_[a-z2-7]{8}_\d+|log_[0-9a-f]{16})$`)

// ScratchNames makes the names of one rebuild's scratch tables.
type ScratchNames struct {
	token string
	made  int
}

// Next returns a name that no table has, with a word in it that says what it is for.
func (s *ScratchNames) Next(use string) string {
	if s.token == "" {
		s.token = strings.ToLower(rand.Text()[:8])
	}
	s.made++
	return fmt.Sprintf("%s%s_%s_%d", OwnPrefix, use, s.token, s.made)
}

// Staged is the tables of a rebuild, from their creation to their publication.
type Staged interface {
	// Target returns the table that takes the rows of replacement i.
	Target(i int) *data.Shape
	// Publish gives the live tables the staged rows. An application's views,
	// indexes, triggers, grants and foreign keys on them stay.
	Publish(Tx) error
}
