package ledger

import (
	"testing"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/replay/replaytest"
)

func deposit(id string, cents int64) capability.Record {
	return deposited.New(account.With(Account{id}), money.With(Money{cents}))
}

func TestDepositsAddUp(t *testing.T) {
	replaytest.Given(t, Schema, deposit("ann", 500)).
		When(deposit("ann", 250)).
		Then(replaytest.Rows(balances, Balance{Account: "ann", Cents: 750, Version: 2}))
}

func TestWithdrawals(t *testing.T) {
	withdraw := func(cents, version int64) *replaytest.Scenario {
		return replaytest.Given(t, Schema, deposit("ann", 500)).
			WhenWrite(func(tx *replay.Tx) error { return Withdraw(tx, "ann", cents, version) })
	}
	withdraw(500, 1).Then(replaytest.Rows(balances, Balance{"ann", 0, 2}))
	unchanged := replaytest.Rows(balances, Balance{"ann", 500, 1})
	_ = withdraw(501, 1).ThenRefused("not enough money", unchanged)
	_ = withdraw(1, 0).ThenRefused("the account has changed", unchanged)
}
