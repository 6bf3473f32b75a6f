package catalog

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// erasuresTable is the register of erasures. The first one makes it. No release needs it to read or
// write a store, so it is no new format.
var erasuresTable = &data.Shape{Name: "refold_erasures", Keys: 1, Columns: []data.Column{
	{Name: "seq", Type: data.TypeInt}, // counts the entries
	{Name: "history", Type: data.TypeText},
	{Name: "entry", Type: data.TypeJSON},
}}

// Erasure is an entry of the register. Its JSON form is part of the stored format.
type Erasure struct {
	At           time.Time `json:"ts"`
	Reason       string    `json:"reason"`
	Seqs         []int64   `json:"seqs"`
	Capabilities []string  `json:"capabilities"`
	Accepted     []string  `json:"accepted"`
	Unfinished   bool      `json:"-"`
}

func hasErasures(tx backend.Tx) (bool, error) {
	found, err := tx.Inspect(erasuresTable.Name)
	return len(found) > 0, err
}

// Register is the record of erasures.
type Register struct{ s *Session }

// Register returns the record of erasures.
func (s *Session) Register() Register { return Register{s} }

// unscrubbedRow is among the positions from the commit of an erasure until the end of its scrub. Its seq
// counts the history's entries that came before.
const unscrubbedRow = "erasure,unscrubbed"

// Entries returns the history's erasures, oldest first.
func (r Register) Entries() ([]Erasure, error) {
	if exists, err := hasErasures(r.s.Tx); !exists {
		return nil, err
	}
	entries, err := backend.Strings(r.s.Tx.Query("SELECT entry FROM refold_erasures WHERE history = $1 ORDER BY seq", data.Text(r.s.Schema.Name)))
	erasures := make([]Erasure, len(entries))
	for i, entry := range entries {
		if err := json.Unmarshal([]byte(entry), &erasures[i]); err != nil {
			return nil, backend.Lost("refold_erasures cannot be read (%v)", err)
		}
		erasures[i].Unfinished = r.AwaitsScrub() && int64(i) >= r.s.positions[unscrubbedRow].Seq
	}
	return erasures, err
}

// AwaitsScrub reports whether the database's files may still hold an erased value.
func (r Register) AwaitsScrub() bool {
	_, found := r.s.positions[unscrubbedRow]
	return found
}

// NoteScrubbed finishes every erasure.
func (r Register) NoteScrubbed() error { return r.s.Positions().delete(unscrubbedRow) }

// noteUnscrubbed comes before an entry is added. Only a server's operator can scrub its files.
func (r Register) noteUnscrubbed() error {
	if r.AwaitsScrub() || r.s.database.Backend.Info().IsServer {
		return nil
	}
	earlier, err := r.Entries()
	if err != nil {
		return err
	}
	return writePosition(r.s.Tx, r.s.Schema.Name, unscrubbedRow, Position{Seq: int64(len(earlier))})
}

func writeErasure(tx backend.Tx, history string, erasure Erasure) error {
	exists, err := hasErasures(tx)
	if err != nil {
		return err
	}
	if !exists {
		if err := tx.Create(erasuresTable); err != nil {
			return err
		}
		if err := tx.Seal(erasuresTable); err != nil {
			return err
		}
	}
	entry, err := json.Marshal(erasure)
	if err != nil {
		return err
	}
	last, err := backend.Integer(tx.Query("SELECT max(seq) FROM refold_erasures"))
	if err != nil {
		return err
	}
	insert := backend.WriteStatement(data.Change{Table: erasuresTable}, "($1, $2, $3)")
	return tx.Exec(insert, data.Int(last+1), data.Text(history), data.Text(string(entry)))
}

// Add adds to the register, once history has been changed. It makes stale the projections that
// other builds have, so that those rebuild them.
func (r Register) Add(erasure Erasure) error {
	if err := r.noteUnscrubbed(); err != nil {
		return err
	}
	if err := writeErasure(r.s.Tx, r.s.Schema.Name, erasure); err != nil {
		return err
	}
	for _, row := range r.otherProjections() {
		if err := r.s.Positions().delete(row); err != nil {
			return err
		}
	}
	// After a save, the session reads history only on its own connection, which has the change.
	return r.s.save(r.s.state.document)
}

// otherProjections names the document's entries in whose tables this build does not work.
func (r Register) otherProjections() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.s.state.document.Projections)), func(entry string) bool {
		return slices.ContainsFunc(r.s.state.parts, func(p *Projection) bool { return p.entry == entry })
	})
}

// OtherTable is a table whose rows this build cannot make.
type OtherTable struct {
	Name       string
	Projection string // if the catalog gives it to one
}

// OtherTables lists every table of the database but history's, the engine's own and this build's. It also
// lists, as table.column, what an owner has added to history's or to this build's.
func (r Register) OtherTables() ([]OtherTable, error) {
	names, err := r.s.Tx.Tables()
	if err != nil {
		return nil, err
	}
	engines := []string{formatTable.Name, catalogTable.Name, positionsTable.Name, erasuresTable.Name}
	others := r.otherProjections()
	var tables []OtherTable
	for _, name := range names {
		_, isHistory := r.s.state.document.Tables[name]
		owner := r.s.state.owners[name]
		isThisBuilds := owner != "" && !slices.Contains(others, owner)
		if !isHistory && !isThisBuilds && !slices.Contains(engines, name) {
			tables = append(tables, OtherTable{Name: name, Projection: owner})
		}
		if !isHistory && !isThisBuilds {
			continue
		}
		for _, column := range r.s.state.addedColumns(name) {
			tables = append(tables, OtherTable{Name: name + "." + column})
		}
	}
	return tables, nil
}

// copyTo copies the register of the records up to a seq.
func (r Register) copyTo(to backend.Tx, through int64) error {
	erasures, err := r.Entries()
	if err != nil {
		return err
	}
	for _, erasure := range erasures {
		erasure.Seqs = slices.DeleteFunc(erasure.Seqs, func(seq int64) bool { return seq > through })
		if len(erasure.Seqs) == 0 {
			continue
		}
		if err := writeErasure(to, r.s.Schema.Name, erasure); err != nil {
			return err
		}
	}
	return nil
}
