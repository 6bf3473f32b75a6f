package replay

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// The engine's own tables. docs/architecture.md describes them.
var (
	formatTable = &data.Shape{Name: "refold_format", Keys: 1, Columns: []data.Column{
		{Name: "version", Type: data.TypeInt},
	}}
	catalogTable = &data.Shape{Name: "refold_catalog", Keys: 1, Columns: []data.Column{
		{Name: "history", Type: data.TypeText}, {Name: "document", Type: data.TypeJSON},
	}}
	positionsTable = &data.Shape{Name: "refold_positions", Keys: 2, Columns: []data.Column{
		{Name: "history", Type: data.TypeText}, {Name: "projection", Type: data.TypeText},
		{Name: "seq", Type: data.TypeInt}, {Name: "revision", Type: data.TypeInt}, {Name: "fingerprint", Type: data.TypeText},
	}}
)

// migrations[n] takes a database from format n to n+1. One that changes what a
// catalog means must also change every generation, so that running builds notice.
var migrations = []func(backend.Tx) error{
	func(tx backend.Tx) error {
		for _, table := range []*data.Shape{formatTable, catalogTable, positionsTable} {
			if err := tx.Create(table); err != nil {
				return err
			}
		}
		return nil
	},
}

func migrate(tx backend.Tx, from int) error {
	for n := from; n < len(migrations); n++ {
		if err := migrations[n](tx); err != nil {
			return fmt.Errorf("making format %d: %w", n+1, err)
		}
		if err := tx.Exec("INSERT INTO refold_format (version) VALUES ($1)", data.Int(int64(n+1))); err != nil {
			return err
		}
	}
	return nil
}

// catalog is what a database records of one history, as one JSON document.
type catalog struct {
	Adopted     bool                       `json:"adopted,omitempty"`
	Tables      map[string]tableEntry      `json:"tables"`
	Kinds       map[string]kindEntry       `json:"kinds"`
	Projections map[string]projectionEntry `json:"projections"`
	Skipped     []int64                    `json:"skipped,omitempty"`
	// Scratch is the tables that a rebuild has yet to drop.
	Scratch []string `json:"scratch,omitempty"`
}

// A table or a kind remembers the digest of each declaration of it that was
// accepted, which is how an older build is told from one that removed something.
type tableEntry struct {
	Shape    *data.Shape `json:"shape"`
	Accepted []string    `json:"accepted"`
}

type kindEntry struct {
	Required []string `json:"required,omitempty"` // tables
	Optional []string `json:"optional,omitempty"`
	Accepted []string `json:"accepted"`
}

type projectionEntry struct {
	Version    int      `json:"version"`
	Stamp      string   `json:"stamp"`
	Superseded []string `json:"superseded,omitempty"` // stamps
	Tables     []string `json:"tables"`
	Skipped    []int64  `json:"skipped,omitempty"` // when it was built
}

func parseCatalog(document string) (*catalog, error) {
	c := &catalog{Tables: map[string]tableEntry{}, Kinds: map[string]kindEntry{}, Projections: map[string]projectionEntry{}}
	if err := json.Unmarshal([]byte(document), c); err != nil {
		return nil, fmt.Errorf("%w: refold_catalog cannot be read (%w); restore a backup", ErrCorrupt, err)
	}
	return c, nil
}

func (c *catalog) String() string {
	document, _ := json.Marshal(c)
	return string(document)
}

// clone returns a copy to edit, since sessions share a survey's catalog.
func (c *catalog) clone() *catalog {
	clone, _ := parseCatalog(c.String())
	return clone
}

// generationRow is the row of refold_positions whose revision changes with the
// catalog, so that the read of positions that every transaction makes anyway tells
// whether a survey still holds.
const generationRow = ""

// save stores a catalog, and surveys the result.
func (t *session) save(c *catalog) error {
	err := t.tx.Exec(backend.WriteStatement(catalogTable, data.Upsert, "($1, $2)"), data.Text(t.schema.Name), data.Text(c.String()))
	if err == nil {
		err = t.place(generationRow, position{})
	}
	if err != nil {
		return err
	}
	t.edited = true
	return t.look()
}

// place stores a position under a fresh revision. That is random, so that one
// which was rolled back never comes again.
func (t *session) place(projection string, p position) error {
	return t.tx.Exec(backend.WriteStatement(positionsTable, data.Upsert, "($1, $2, $3, $4, $5)"),
		data.Text(t.schema.Name), data.Text(projection), data.Int(p.seq), data.Int(1+rand.Int64N(1<<62)), data.Text(p.fingerprint))
}
