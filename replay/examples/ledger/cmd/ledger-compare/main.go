// Command ledger-compare is the ledger's replay-and-compare.
package main

import (
	"github.com/refold/refold/replay/examples/ledger"
	"github.com/refold/refold/replay/replaycli"
)

func main() { replaycli.Compare(ledger.Schema, replaycli.Options{RebuildCommand: "ledger-rebuild"}) }
