// Command replay-and-compare checks the projections of an agent bus against its history.
package main

import (
	"github.com/refold/refold/bus"
	"github.com/refold/refold/replay/postgres"
	"github.com/refold/refold/replay/replaycli"
)

func main() { replaycli.Compare(bus.Schema(), replaycli.Options{Backend: postgres.Backend()}) }
