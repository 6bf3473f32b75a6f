package postgres

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// namedLocks holds all of a store's named locks on one connection, so that many subscriptions do not
// drain a small pool. They are locks of the session, since those can be released one by one. It stays
// in an idle transaction, which keeps a transaction pooler from giving the session to anyone else.
type namedLocks struct {
	mutex  sync.Mutex
	holder *lockHolder // nil while no lock is held
}

// lockHolder is that transaction, with the numbers of the locks that it has.
type lockHolder struct {
	tx   *tx
	held map[int64]bool
}

func (db *database) TryLock(ctx context.Context, name string) (backend.Lock, error) {
	locks := &db.locks
	locks.mutex.Lock()
	defer locks.mutex.Unlock()
	if locks.holder == nil {
		t, err := db.begin(ctx, backend.Unordered)
		if err != nil {
			return nil, err
		}
		t.ctx = context.WithoutCancel(ctx) // It may outlast this caller.
		locks.holder = &lockHolder{tx: t, held: map[int64]bool{}}
	}
	lock := namedLock{locks: locks, holder: locks.holder, number: int64(backend.LockNumber(fmt.Sprint(db.server.home, " ", name)))}
	if lock.holder.held[lock.number] {
		return nil, nil // The server would let a session take its own lock again.
	}
	taken, err := backend.Integer(lock.holder.tx.Query("SELECT pg_try_advisory_lock($1::bigint)", data.Int(lock.number)))
	if err := cmp.Or(err, lock.ping()); err != nil {
		return nil, err
	}
	if taken == 0 {
		lock.endIfUnused()
		return nil, nil
	}
	lock.holder.held[lock.number] = true
	return lock, nil
}

type namedLock struct {
	locks  *namedLocks
	holder *lockHolder
	number int64
}

func (l namedLock) Check() error {
	l.locks.mutex.Lock()
	defer l.locks.mutex.Unlock()
	return l.ping()
}

func (l namedLock) Release() {
	l.locks.mutex.Lock()
	defer l.locks.mutex.Unlock()
	delete(l.holder.held, l.number)
	if l.run(fmt.Sprintf("SELECT pg_advisory_unlock(%d)", l.number)) == nil {
		l.endIfUnused()
	}
}

// ping also ends the last statement's snapshot, which would hold back vacuum.
func (l namedLock) ping() error { return l.run("SELECT") }

// run runs a statement. If that fails, all of the holder's locks are given up.
func (l namedLock) run(sql string) error {
	if l.locks.holder != l.holder {
		return fmt.Errorf("%w: a lock was lost with its connection", backend.ErrUnavailable)
	}
	err := l.holder.tx.script(sql)
	if err != nil {
		l.locks.holder = nil
		l.holder.tx.disconnect()
	}
	return err
}

func (l namedLock) endIfUnused() {
	if len(l.holder.held) == 0 {
		l.locks.holder = nil
		l.holder.tx.Rollback()
	}
}

// disconnect ends the transaction and its session, so that no lock stays on a pooled connection.
func (t *tx) disconnect() {
	_ = t.conn.Raw(func(raw any) error {
		return raw.(*connection).free().Close(t.ctx) //nolint:forcetypeassert // The pool makes it so.
	})
	t.Rollback()
}
