// Command replay-and-compare checks the agent bus's projections, or those of a schema file, against their history.
package main

import (
	"github.com/refold/refold/bus"
	"github.com/refold/refold/replay/postgres"
	"github.com/refold/refold/replay/replaycli"
	"github.com/refold/refold/replay/schemafile"
)

func main() {
	replaycli.Compare(bus.Schema(), replaycli.Options{Backend: postgres.Backend(), SchemaFiles: schemafile.Files{}})
}
