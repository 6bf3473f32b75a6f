// Command rebuild-projections rebuilds the projections of an agent bus from its history.
package main

import (
	"github.com/refold/refold/bus"
	"github.com/refold/refold/replay/postgres"
	"github.com/refold/refold/replay/replaycli"
)

func main() { replaycli.Rebuild(bus.Schema(), replaycli.Options{Backend: postgres.Backend()}) }
