package catalog

import (
	"fmt"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// The engine's own tables. docs/reference/architecture.md describes them.
var (
	formatTable = &data.Shape{Name: "refold_format", Keys: 1, Columns: []data.Column{
		{Name: "version", Type: data.TypeInt},
	}}
	catalogTable = &data.Shape{Name: "refold_catalog", Keys: 1, Columns: []data.Column{
		{Name: "history", Type: data.TypeText},
		{Name: "document", Type: data.TypeJSON},
	}}
	positionsTable = &data.Shape{Name: "refold_positions", Keys: 2, Columns: []data.Column{
		{Name: "history", Type: data.TypeText},
		{Name: "projection", Type: data.TypeText},
		{Name: "seq", Type: data.TypeInt},
		{Name: "revision", Type: data.TypeInt},
		{Name: "fingerprint", Type: data.TypeText},
	}}
)

// migrations[n] takes a database from format n to n+1. One that changes what a
// catalog means must also change every generation, so that running builds notice.
var migrations = []func(backend.Tx) error{createOwnTables}

func createOwnTables(tx backend.Tx) error {
	for _, table := range []*data.Shape{formatTable, catalogTable, positionsTable} {
		if err := tx.Create(table); err != nil {
			return err
		}
	}
	return nil
}

// readFormat returns the format of a database that has a format table.
func readFormat(tx backend.Tx) (int, error) {
	format, err := backend.Integer(tx.Query("SELECT max(version) FROM refold_format"))
	if err != nil {
		return 0, err
	}
	if format < 1 {
		return 0, backend.Lost("refold_format is empty")
	}
	if int(format) > len(migrations) {
		return 0, backend.Incompatible("it has format %d, and this build knows formats up to %d; use a newer build", format, len(migrations))
	}
	return int(format), nil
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
