// Command ledger-rebuild is the ledger's rebuild-projections.
package main

import (
	"github.com/refold/refold/replay/examples/ledger"
	"github.com/refold/refold/replay/replaycli"
)

func main() { replaycli.Rebuild(ledger.Schema, replaycli.Options{RebuildCommand: "ledger-rebuild"}) }
