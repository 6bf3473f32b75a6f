package catalog

import (
	"encoding/json"
	"slices"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/history"
)

// document is what a database records of one history. It is stored as JSON.
type document struct {
	Adopted     bool                       `json:"adopted,omitempty"`
	Tables      map[string]tableEntry      `json:"tables"`
	Kinds       map[string]kindEntry       `json:"kinds"`
	Projections map[string]projectionEntry `json:"projections"`
	Skipped     []int64                    `json:"skipped,omitempty"`
	// Scratch is where the first release lists the tables that its rebuild has yet to drop.
	Scratch []string `json:"scratch,omitempty"`

	// The first release does not know the members below, nor Traits and Details, and drops
	// them when it saves. They only sharpen checks, so they needed no new format.

	Likenesses map[int64]history.Likeness `json:"likenesses,omitempty"` // of skipped records
	// Dropped has the stamps of each projection that was dropped, and of each kept copy that expired.
	Dropped map[string][]string `json:"dropped,omitempty"`
}

// A table or a kind remembers the digest of each declaration of it that was
// accepted, which is how an older build is told from one that removed something.
type tableEntry struct {
	Shape    *data.Shape   `json:"shape"`
	Accepted []string      `json:"accepted"`
	Traits   []columnTrait `json:"traits,omitempty"`
}

type kindEntry struct {
	Required []string `json:"required,omitempty"` // tables
	Optional []string `json:"optional,omitempty"`
	Accepted []string `json:"accepted"`
}

func (k kindEntry) tables() []string { return slices.Concat(k.Required, k.Optional) }

type projectionEntry struct {
	Version    int      `json:"version"`
	Stamp      string   `json:"stamp"`
	Superseded []string `json:"superseded,omitempty"` // stamps
	Tables     []string `json:"tables"`
	Skipped    []int64  `json:"skipped,omitempty"` // when it was built
	Details    string   `json:"details,omitempty"`
	// Columns has those of each table as it was declared, with ? after any that may be NULL. The first two
	// releases drop this when they save.
	Columns map[string][]string `json:"columns,omitempty"`
	// Leases says that its build takes leases. The first two releases take none, and drop this when they save.
	Leases bool `json:"leases,omitempty"`

	// These come from its name.
	role            role
	projection, tag string
}

// identity is how the list of superseded stamps names a build whose details may matter.
func identity(stamp, details string) string { return stamp + "/" + details }

func newDocument() *document {
	return &document{Tables: map[string]tableEntry{}, Kinds: map[string]kindEntry{}, Projections: map[string]projectionEntry{}}
}

func parseDocument(text string) (*document, error) {
	d := newDocument()
	if err := json.Unmarshal([]byte(text), d); err != nil {
		return nil, backend.Lost("refold_catalog cannot be read (%v)", err)
	}
	if d.Tables == nil || d.Kinds == nil || d.Projections == nil {
		return nil, backend.Lost("refold_catalog lacks one of its parts")
	}
	for name, entry := range d.Tables {
		if entry.Shape == nil {
			return nil, backend.Lost("refold_catalog lacks the shape of %s", name)
		}
	}
	for name, entry := range d.Projections {
		entry.parseName(name)
		d.Projections[name] = entry
	}
	return d, nil
}

func (d *document) String() string {
	text, _ := json.Marshal(d) // It holds nothing that JSON cannot.
	return string(text)
}

// clone returns a copy to edit, since sessions share the document of a schema state.
func (d *document) clone() *document {
	clone, _ := parseDocument(d.String())
	return clone
}

// readDocuments returns the document of each history in the database.
func readDocuments(tx backend.Tx) (map[string]*document, error) {
	documents := map[string]*document{}
	for row, err := range tx.Query("SELECT history, document FROM refold_catalog") {
		if err != nil {
			return nil, err
		}
		d, err := parseDocument(row[1].Text)
		if err != nil {
			return nil, err
		}
		documents[row[0].Text] = d
	}
	return documents, nil
}

// writeDocument stores a history's document under a new generation.
func writeDocument(tx backend.Tx, name string, d *document) error {
	upsert := backend.WriteStatement(data.Change{Table: catalogTable, Op: data.Upsert}, "($1, $2)")
	if err := tx.Exec(upsert, data.Text(name), data.Text(d.String())); err != nil {
		return err
	}
	return writePosition(tx, name, generationRow, Position{})
}
