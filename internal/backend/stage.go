package backend

import (
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/refold/refold/internal/data"
)

// Stager makes the empty tables that a rebuild loads.
type Stager interface {
	// Stage is for a rebuild that loads and publishes in this transaction.
	Stage([]Replacement) (Staged, error)
	// StageOnline is for one that goes on in later transactions, beside writers.
	StageOnline([]Replacement) (StagedOnline, error)
}

// Replacement is a table that a rebuild will give new rows.
type Replacement struct {
	Table    *data.Shape
	Existing *Table // the live table, or nil
	// NewName and AuxName are unused names for the back end's scratch tables. After
	// an online rebuild, whatever has them is dropped.
	NewName, AuxName string
}

// NameScratch gives each replacement its scratch names.
func NameScratch(replacements []Replacement) {
	token := strings.ToLower(rand.Text()[:8])
	for i := range replacements {
		replacements[i].NewName = fmt.Sprintf("%snew_%s_%d", OwnPrefix, token, i)
		replacements[i].AuxName = fmt.Sprintf("%saux_%s_%d", OwnPrefix, token, i)
	}
}

// Staged is the tables of a rebuild, from their creation to their publication.
type Staged interface {
	// Target returns the table that takes the rows of replacement i.
	Target(i int) *data.Shape
	// Publish gives the live tables the staged rows. An application's views,
	// indexes, triggers, grants and foreign keys on them stay.
	Publish(Tx) error
}

// StagedOnline is Staged for a rebuild that spans transactions.
type StagedOnline interface {
	Staged
	// PrepareSwitch does ahead of time whatever would make Publish slow. It is
	// called once nearly all rows are loaded.
	PrepareSwitch(transact Transactor) error
}

// Transactor runs fn in a transaction of its own, and commits if it succeeds.
type Transactor func(mode Mode, fn func(Tx) error) error
