//go:build cgo

package sqlite

import (
	"fmt"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// Stage makes a table to load. A rebuild in one transaction replaces the live
// table at once, so that its pages are used again, and indexes it after the load.
// An online one cannot split CREATE INDEX, so its table has indexes from the start.
func (t *tx) Stage(s *backend.Stage) error {
	if s.Online {
		s.Load = s.Table.Staged(s.Scratch[0])
		return t.Create(s.Load)
	}
	s.Load = s.Table
	if err := t.detach(s); err != nil {
		return err
	}
	if err := t.Drop(s.Table.Name); err != nil {
		return err
	}
	return t.createTable(s.Load)
}

// Track has nothing to do: a rename is quick.
func (t *tx) Track(*backend.Stage) error { return nil }

// Narrow has nothing to do: a rename is quick.
func (t *tx) Narrow(*backend.Stage) error { return nil }

func (t *tx) Publish(s *backend.Stage) (err error) {
	if s.Online {
		err = t.swap(s)
	} else {
		err = t.createIndexes(s.Table)
	}
	if err != nil {
		return err
	}
	for _, sql := range s.Restore {
		if err := t.script(sql); err != nil {
			return fmt.Errorf("%q does not fit the new %s; drop or change it, and rebuild again: %w", sql, s.Table.Name, err)
		}
	}
	return nil
}

// swap renames the live table aside, to be dropped once the lock is released.
func (t *tx) swap(s *backend.Stage) error {
	if err := t.detach(s); err != nil {
		return err
	}
	live := backend.Quote(s.Table.Name)
	if s.Existing != nil {
		if err := t.script("ALTER TABLE " + live + " RENAME TO " + s.Scratch[1]); err != nil {
			return err
		}
	}
	return t.script("ALTER TABLE " + s.Scratch[0] + " RENAME TO " + live)
}

// detach drops an application's indexes and triggers on the live table, and keeps
// their definitions for Publish.
func (t *tx) detach(s *backend.Stage) error {
	var drops []string
	for row, err := range t.Query(`SELECT type, name, sql FROM sqlite_schema WHERE tbl_name = $1 COLLATE NOCASE
AND type IN ('index', 'trigger') AND sql IS NOT NULL AND name NOT GLOB '`+backend.OwnPrefix+`*' ORDER BY rowid`, data.Text(s.Table.Name)) {
		if err != nil {
			return err
		}
		drops, s.Restore = append(drops, "DROP "+row[0].Text+" "+backend.Quote(row[1].Text)), append(s.Restore, row[2].Text)
	}
	for _, sql := range drops {
		if err := t.script(sql); err != nil {
			return err
		}
	}
	return nil
}
