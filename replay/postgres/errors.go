package postgres

import (
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/refold/refold/internal/advice"
	"github.com/refold/refold/internal/backend"
)

// The SQLSTATE codes that this package tells apart.
const (
	noSuchDatabase        = "3D000"
	lockNotAvailable      = "55P03"
	deadlockDetected      = "40P01"
	noSuchTable           = "42P01"
	noSuchColumn          = "42703"
	noSuchStatement       = "26000"
	duplicateStatement    = "42P05"
	foreignKeyViolation   = "23503"
	idleTooLong           = "25P03"
	cannotChangeSetting   = "55P02"
	protocolViolation     = "08P01"
	uniqueViolation       = "23505"
	exclusionViolation    = "23P01"
	queryCancelled        = "57014"
	notSupported          = "0A000"
	insufficientPrivilege = "42501"
	dataCorrupted         = "XX001"
	indexCorrupted        = "XX002"

	// These are classes of codes.
	invalidAuthorisation = "28"
	syntaxOrAccess       = "42"
	constraintViolation  = "23"
	badData              = "22"
	dependentObjects     = "2B"
)

// code returns an error's SQLSTATE, or "" if it did not come from the server.
func code(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}

// translate gives a statement's error the meaning and the advice that callers need.
func (db *database) translate(err error) error {
	switch code(err) {
	case lockNotAvailable, deadlockDetected:
		return backend.Locked(db.config.Timeout)
	case noSuchTable, noSuchColumn:
		return &advice.Error{Err: fmt.Errorf("%w: %w;", backend.ErrOutdated, err), Step: advice.Step{Action: advice.RebuildStale}}
	case noSuchStatement, duplicateStatement:
		return fmt.Errorf("%w; behind a transaction pooler, add default_query_exec_mode=exec to the URL", err)
	case insufficientPrivilege:
		const ways = "To compare, grant the role SELECT on it, and on any refold_ tables. A role that rebuilds must own those, " +
			"or keep them in another database than the log's (--log)"
		return fmt.Errorf("%w. %s", err, ways)
	case dataCorrupted, indexCorrupted:
		return fmt.Errorf("%w: %w", backend.ErrCorrupt, err)
	}
	return err
}

// isDuplicateKey reports a violation of a table's key, not of an application's own index.
func isDuplicateKey(err error) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && e.Code == uniqueViolation && strings.HasPrefix(e.ConstraintName, backend.OwnPrefix)
}

// isRefusedSetting reports a connection that failed on one of its options, so that trying
// again cannot help. A pooler calls such an option a violation of the protocol.
func isRefusedSetting(err error) bool {
	state := code(err)
	return strings.HasPrefix(state, syntaxOrAccess) || strings.HasPrefix(state, badData) || state == cannotChangeSetting ||
		state == protocolViolation && strings.Contains(err.Error(), "startup parameter")
}

// explainLoss explains why a transaction's connection has gone.
func explainLoss(err error) error {
	if code(err) == idleTooLong {
		return fmt.Errorf("the server ended a write that was idle too long, so nothing was written; keep it short, or raise the limit: %w", err)
	}
	return fmt.Errorf("%w: %w", backend.ErrUnavailable, err)
}
