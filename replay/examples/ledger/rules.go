package ledger

import (
	"errors"
	"fmt"
	"iter"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/typedtable"
)

// The refusals.
var (
	ErrAmount    = errors.New("the amount must be positive")
	ErrOverdraft = errors.New("not enough money")
	ErrChanged   = errors.New("the account has changed")
)

// Deposit adds money to an account.
func Deposit(tx *replay.Tx, id string, cents int64) error {
	if cents <= 0 {
		return ErrAmount
	}
	_, err := tx.Append(deposited.New(account.With(Account{id}), money.With(Money{cents})))
	return err
}

// Withdraw takes money from an account that is still at the version its caller saw.
// The rules are here, and not in the handler, which must accept every old record.
func Withdraw(tx *replay.Tx, id string, cents, version int64) error {
	balance, _, err := balances.Get(tx, id)
	switch {
	case err != nil:
		return err
	case cents <= 0:
		return ErrAmount
	case balance.Version != version:
		return fmt.Errorf("%w: %s is at version %d, not %d", ErrChanged, id, balance.Version, version)
	case balance.Cents < cents:
		return fmt.Errorf("%w: %s has %d cents", ErrOverdraft, id, balance.Cents)
	}
	_, err = tx.Append(withdrawn.New(account.With(Account{id}), money.With(Money{cents})))
	return err
}

// BalanceOf returns an account's balance, which is zero if it has no records.
func BalanceOf(from typedtable.Reader, id string) (Balance, error) {
	balance, _, err := balances.Get(from, id)
	return balance, err
}

// Statement returns an account's records, through the index on its id.
func Statement(s *replay.Snapshot, id string) iter.Seq2[capability.Record, error] {
	return s.Records(capability.Query{Where: []capability.Match{account.Where(typedtable.Eq("id", id))}})
}
