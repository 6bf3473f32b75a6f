package schemafile

import (
	"context"

	"github.com/refold/refold/replay"
)

// Files gives schema files to commands of your own, through replaycli.Options.
type Files struct{}

// Load calls [Load].
func (Files) Load(path string) (replay.Schema, error) { return Load(path) }

// Init calls [Init].
func (Files) Init(ctx context.Context, target string, options replay.Options) (string, error) {
	return Init(ctx, target, options)
}

// InitFrom is [Init] for the log in one table or view, or in the likeliest if that is "". It gives the command --source.
func (Files) InitFrom(ctx context.Context, target, table string, options replay.Options) (string, error) {
	return initFrom(ctx, target, table, options)
}

// Infer calls [Infer]. It lets the command take --against with no --schema.
func (Files) Infer(ctx context.Context, live, rebuilt string, options replay.Options) (replay.Schema, error) {
	return Infer(ctx, live, rebuilt, options)
}
