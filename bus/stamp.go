package bus

import (
	_ "embed" // for the source of the handlers and their rules

	"github.com/refold/refold/projection"
)

var (
	//go:embed projections.go
	projectionsSource string
	//go:embed holders.go
	holdersSource string
)

// version must rise whenever an embedded file changes, so that an older build
// knows to leave a newer one's rows alone. A test sees to it.
const version = 1

var stamp = projection.Stamp{Version: version, Code: projectionsSource + holdersSource}
