package live

import (
	"context"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/table"
	"github.com/refold/refold/replay/internal/catalog"
)

// This file makes a single read in one round trip. Its statement is built from the schema state that the
// store has cached, and travels with the one that shows whether that state still holds.

// Latest returns a source each of whose reads has a snapshot of its own.
func (t *Tables) Latest(ctx context.Context, public func(error) error) table.Source {
	return latest{ctx: ctx, tables: t, public: public}
}

type latest struct {
	ctx    context.Context //nolint:containedctx // A table's methods take none.
	tables *Tables
	public func(error) error
}

func (l latest) Read(fn func(table.Reader) error) error {
	answered, err := l.tables.DB.Glance(l.ctx, func(glance *catalog.Glance) error {
		return fn(&singleRead{View: l.tables.View(glance.Session, l.public), Querier: glance.Session.Tx, glance: glance})
	})
	if answered {
		return l.public(err)
	}
	return l.public(l.tables.DB.Transact(l.ctx, backend.Snapshot, func(session *catalog.Session) error {
		return fn(l.tables.View(session, l.public))
	}))
}

// singleRead is a View that puts off its checks until the session has started, which its one query does.
type singleRead struct {
	*View
	backend.Querier
	glance *catalog.Glance
	tables []string // that the query reads
}

func (r *singleRead) Flush(tables ...string) (backend.Querier, error) {
	r.tables = tables
	return r, nil
}

func (r *singleRead) Stream(sql string, args ...data.Value) data.Rows { return r.Query(sql, args...) }
func (r *singleRead) Sweep(sql string, args ...data.Value) data.Rows  { return r.Query(sql, args...) }

func (r *singleRead) Query(sql string, args ...data.Value) data.Rows {
	return r.glance.Query(backend.Query{SQL: sql, Args: args}, func() error {
		_, err := r.View.Flush(r.tables...)
		return err
	})
}
