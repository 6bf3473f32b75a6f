package postgres

import (
	"context"
	"fmt"

	"github.com/refold/refold/internal/backend"
)

// The first halves of the engine's advisory lock keys.
const writeLock, rebuildLock = 0x7265_6677, 0x7265_6672

// lockStatement takes a lock until the transaction ends. The key's second half is
// the schema that holds the engine's tables, so stores in other schemas do not wait.
func lockStatement(key int) string {
	return fmt.Sprintf(`SELECT pg_advisory_xact_lock(%d, coalesce(
(SELECT relnamespace FROM pg_class WHERE oid = to_regclass('refold_format')),
(SELECT oid FROM pg_namespace WHERE nspname = current_schema()), 0)::int)`, key)
}

// LockRebuild holds a lock in an idle transaction, which also works behind a
// transaction pooler. It has no snapshot, so it does not hold back vacuum.
func (db *database) LockRebuild(ctx context.Context) (func(), error) {
	t, err := db.begin(ctx, backend.Unordered)
	if err != nil {
		return nil, err
	}
	if err := t.script("SET LOCAL idle_in_transaction_session_timeout = 0; " + lockStatement(rebuildLock)); err != nil {
		t.Rollback()
		return nil, err
	}
	return t.Rollback, nil
}
