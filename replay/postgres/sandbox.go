package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/refold/refold/internal/backend"
)

// NewSandbox makes a schema for one of replaytest's scenarios.
func (urlBackend) NewSandbox(ctx context.Context, server string) (string, func(context.Context) error, error) {
	schema := "replaytest_" + strings.ToLower(rand.Text()[:12])
	target, err := url.Parse(server)
	if err != nil {
		return "", nil, errBadURL
	}
	options := target.Query()
	options.Set("search_path", schema)
	target.RawQuery = strings.ReplaceAll(options.Encode(), "+", "%20")
	drop := func(ctx context.Context) error { return runOnce(ctx, server, "DROP SCHEMA "+schema+" CASCADE") }
	return target.String(), drop, runOnce(ctx, server, "CREATE SCHEMA "+schema)
}

func runOnce(ctx context.Context, server, sql string) (err error) {
	db, err := open(ctx, backend.Config{Target: server, Timeout: time.Minute})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	t, err := db.Begin(ctx, backend.Unordered)
	if err != nil {
		return err
	}
	defer t.Rollback()
	if err := t.Exec(sql); err != nil {
		return err
	}
	return t.Commit()
}
