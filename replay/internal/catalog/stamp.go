package catalog

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/refold/refold/internal/fold"
	"github.com/refold/refold/internal/history"
)

// stamp digests all that decides a projection's rows. It is part of the stored
// format, and depends on nothing that Go or a library could change.
func stamp(p *fold.Projection, layout *history.Layout) string {
	var parts []string
	for _, kind := range p.Kinds {
		parts = append(parts, "kind "+kind.Name)
	}
	for _, input := range p.Inputs {
		shape := *input.Table.Shape
		shape.Indexes = nil // An index on history changes no projected row.
		parts = append(parts, fmt.Sprintf("input %s %s %s %s", input.Source, input.Name, input.Position, shape.Signature()))
	}
	for _, table := range p.Tables {
		parts = append(parts, "table "+table.Shape.Signature())
	}
	slices.Sort(parts)
	declarations := strings.Join(slices.Compact(parts), "\n")
	code := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(p.Code)
	return digest(fmt.Sprintf("version %d\n%s\n%s\ncode %s", p.Version, layout.Signature, declarations, code))
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:12])
}
