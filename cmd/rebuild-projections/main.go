// Command rebuild-projections rebuilds the agent bus's projections, or those of a schema file.
package main

import (
	"github.com/refold/refold/bus"
	"github.com/refold/refold/replay/postgres"
	"github.com/refold/refold/replay/replaycli"
	"github.com/refold/refold/replay/schemafile"
)

func main() {
	replaycli.Rebuild(bus.Schema(), replaycli.Options{Backend: postgres.Backend(), SchemaFiles: schemafile.Files{}})
}
