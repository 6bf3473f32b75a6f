//go:build !cgo

package sqlite

import (
	"context"
	"fmt"

	"github.com/refold/refold/internal/backend"
)

// Open refuses every file, since the SQLite driver is written in C.
func Open(_ context.Context, config backend.Config) (backend.DB, error) { return nil, refuse(config) }

// CopyChecked refuses, as Open does.
func CopyChecked(_ context.Context, from backend.Config, _ string) error { return refuse(from) }

// Restore refuses, as Open does.
func Restore(_ context.Context, target backend.Config, _, _ string) (string, error) {
	return "", refuse(target)
}

func refuse(config backend.Config) error {
	const advice = "build it with CGO_ENABLED=1 and a C compiler, or give a postgres:// URL"
	return fmt.Errorf("%s: SQLite needs cgo, and this program was built without it; %s", config.Target, advice)
}
