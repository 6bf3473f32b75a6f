package postgres

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"math"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/replay"
)

// Pool returns a back end that borrows each transaction's connection from a pool of yours, and
// opens none of its own. Give replay.Open the target "". Closing the store leaves the pool open.
//
// A rebuild needs two connections at once. A store's subscriptions hold one more between them.
// Watchers hold none, and notice other processes' commits within a quarter of a second.
//
// A wait for a connection fails after Options.Timeout, or after five seconds if that is longer. Your pgx tracer
// sees the statements of appends and of small reads, under the context of your call.
func Pool(pool *pgxpool.Pool) replay.Backend {
	return borrowing(connector{stdlib.GetPoolConnector(pool)})
}

// DB is [Pool] for a database/sql pool whose driver is pgx. The driver may be wrapped, if its
// connections have a method Raw that returns pgx's, as otelsql's do.
func DB(pool *sql.DB) replay.Backend { return borrowing(borrower{pool}) }

type pooledBackend struct{ link.Box[backend.Driver] }

// HasPool marks the back end as one that needs no target.
func (pooledBackend) HasPool() {}

func borrowing(from driver.Connector) replay.Backend {
	return pooledBackend{link.Hide[backend.Driver](func(ctx context.Context, config backend.Config) (backend.DB, error) {
		db := newDatabase(config, newPool(from, 0), math.MaxInt32)
		db.name = "the PostgreSQL pool"
		return db.start(ctx)
	})}
}

// borrower takes connections from a database/sql pool.
type borrower struct{ pool *sql.DB }

func (b borrower) Driver() driver.Driver { return b.pool.Driver() }

// Connect keeps a goroutine inside Raw for as long as the loan lasts, because a driver's
// connection may be used only until that returns.
func (b borrower) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := b.pool.Conn(ctx)
	if err != nil {
		return nil, err
	}
	lent, returned, ended := make(chan *stdlib.Conn), make(chan struct{}), make(chan error, 1)
	go func() {
		err := conn.Raw(func(raw any) error { return lend(raw, lent, returned) })
		_ = conn.Close()
		ended <- err
	}()
	select {
	case err := <-ended:
		return nil, err
	case pgxConn := <-lent:
		return &connection{Conn: pgxConn, giveBack: func() {
			close(returned)
			<-ended //nolint:errcheck // It only repeats that the connection was bad.
		}}, nil
	}
}

var errOtherDriver = errors.New("the pool's driver is not pgx")

func lend(raw any, lent chan<- *stdlib.Conn, returned <-chan struct{}) error {
	for {
		wrapper, wraps := raw.(interface{ Raw() driver.Conn })
		if !wraps {
			break
		}
		raw = wrapper.Raw()
	}
	conn, isPgx := raw.(*stdlib.Conn)
	if !isPgx {
		return fmt.Errorf(`%w, but has connections of type %T; open it with sql.Open("pgx", ...) or stdlib.OpenDB`, errOtherDriver, raw)
	}
	lent <- conn
	<-returned
	if conn.Conn().IsClosed() || conn.Conn().PgConn().TxStatus() != idle {
		return driver.ErrBadConn // This keeps the pool from using the connection again.
	}
	return nil
}
