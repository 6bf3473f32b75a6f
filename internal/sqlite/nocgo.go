//go:build !cgo

package sqlite

import (
	"context"
	"fmt"

	"github.com/refold/refold/internal/backend"
)

// Open refuses every file, since the SQLite driver is written in C.
func Open(_ context.Context, config backend.Config) (backend.DB, error) {
	const advice = "build it with CGO_ENABLED=1 and a C compiler, or give a postgres:// URL"
	return nil, fmt.Errorf("%s: SQLite needs cgo, and this program was built without it; %s", config.Target, advice)
}
