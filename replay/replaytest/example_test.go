package replaytest_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/refold/refold/replay"
	"github.com/refold/refold/replay/examples/ledger"
	"github.com/refold/refold/replay/replaytest"
)

func Example() {
	fmt.Println(passes(func(t *testing.T) {
		refusal := replaytest.Given(t, ledger.Schema).
			WhenWrite(func(tx *replay.Tx) error { return ledger.Deposit(tx, "ann", 500) }).
			WhenWrite(func(tx *replay.Tx) error { return ledger.Withdraw(tx, "ann", 900, 1) }).
			ThenRefused("not enough money")
		t.Log(refusal)
	}))
	// Output: true
}

// passes runs a test function, as go test would.
func passes(test func(*testing.T)) bool {
	defer func(stdout *os.File) { os.Stdout = stdout }(os.Stdout)
	os.Stdout = os.Stderr
	return testing.RunTests(func(_, _ string) (bool, error) { return true, nil }, []testing.InternalTest{{Name: "Scenario", F: test}})
}
