package replaycli_test

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/refold/refold/replay/examples/ledger"
	"github.com/refold/refold/replay/replaycli"
)

func Example() {
	// The whole of a command's main function:
	main := func() { replaycli.Rebuild(ledger.Schema, replaycli.Options{Version: "1.2.0"}) }

	fmt.Println(run(main, "ledger-rebuild", "--version"))
	fmt.Println(run(main, "ledger-rebuild", "typo.db"))
	// Output:
	// ledger-rebuild 1.2.0
	// exit status 0
	// ledger-rebuild: typo.db: no such store: the file does not exist; check the path
	// exit status 2
}

// run runs main in a process of its own, by starting the example again there.
func run(main func(), args ...string) string {
	if os.Getenv("AS_COMMAND") != "" {
		main()
	}
	cmd := exec.Command(os.Args[0])
	cmd.Args, cmd.Env = args, append(os.Environ(), "AS_COMMAND=1")
	out, _ := cmd.CombinedOutput()
	return string(out) + cmd.ProcessState.String()
}

func TestMain(m *testing.M) {
	if os.Getenv("AS_COMMAND") != "" {
		Example()
	}
	m.Run()
}

// Programs may compare these with ==, as they could in the first release.
var _ = replaycli.Options{} == replaycli.Options{Version: "1"}
