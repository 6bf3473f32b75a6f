package audit

import (
	"errors"
	"fmt"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/form"
	"github.com/refold/refold/internal/table"
)

// OpenCopy finds an external table in a database that is taken to have the right rows.
func OpenCopy(db backend.Tx, declared *table.Table) (*Table, error) {
	t, err := find(db, declared)
	if errors.Is(err, ErrMissing) {
		return nil, backend.Incompatible("the copy has no table %s; rebuild it there, or choose others with --only", declared.Shape.Name)
	}
	if err != nil {
		return nil, fmt.Errorf("in the copy, %w", err)
	}
	return t, nil
}

// TryPosition runs a query for a position in a copy, which may well lack the tables that it reads. It
// returns nil if there is no answer.
func TryPosition(db backend.Tx, query string) (*int64, error) {
	rows, err := db.Attempt("SELECT * FROM " + Enclose(query) + " h LIMIT 1")
	if _, isRejected := errors.AsType[backend.Rejection](err); isRejected {
		return nil, nil
	}
	if len(rows) == 0 {
		return nil, err
	}
	seq := form.Form{}.Read(data.TypeInt, rows[0][0])
	if seq.Class != data.ClassInt {
		return nil, nil
	}
	return &seq.Int, nil
}
