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
func stamp(p *fold.Projection, upstream []*Projection, layout *history.Layout) string {
	var parts []string
	for i, keeper := range upstream {
		parts = append(parts, "consults "+p.Consults[i].Shape.Name+" "+identity(keeper.stamp, keeper.details))
	}
	for _, kind := range p.Kinds {
		parts = append(parts, "kind "+kind.Name)
		for _, u := range layout.UpcastersTo(kind) {
			parts = append(parts, describeUpcaster(u))
		}
	}
	for _, input := range p.Inputs {
		parts = append(parts, describeInput(input))
	}
	for _, table := range p.Tables {
		parts = append(parts, "table "+table.Shape.Signature())
	}
	slices.Sort(parts)
	declarations := strings.Join(slices.Compact(parts), "\n")
	return digest(fmt.Sprintf("version %d\n%s\n%s\ncode %s", p.Version, layout.Signature, declarations, lineEnds.Replace(p.Code)))
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

func describeUpcaster(u *history.Upcaster) string {
	var inputs []string
	for _, use := range slices.Concat(u.From.Uses, u.To.Uses) {
		inputs = append(inputs, describeInput(use.Capability))
	}
	slices.Sort(inputs)
	code := digest(strings.Join(inputs, "\n") + "\ncode " + lineEnds.Replace(u.Code))
	return fmt.Sprintf("upcast %q %q version %d %s", u.From.Name, u.To.Name, u.Version, code)
}

func describeInput(input *history.Capability) string {
	shape := *input.Table.Shape
	shape.Indexes = nil // An index on history changes no projected row.
	return fmt.Sprintf("input %s %s %s %s", input.Source, input.Name, input.Position, shape.Signature())
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:12])
}

// noDetails is the details of a projection that has none.
var noDetails = digest("")

// details digests what else decides a projection's rows. The first release left it out of the
// stamp, and adding it there would make stored projections stale for nothing. It also
// reports whether there is any such thing.
func details(p *fold.Projection, adopted bool) (sum string, some bool) {
	var parts []string
	tables := slices.Clone(p.Tables)
	for _, input := range p.Inputs {
		tables = append(tables, input.Table)
		for _, kind := range p.Kinds {
			// Giving an adopted kind a capability changes what its old records carry.
			if adopted && kind.Carries(input) {
				parts = append(parts, fmt.Sprintf("%q carries %s", kind.Name, describeInput(input)))
			}
		}
	}
	for _, t := range tables {
		for _, trait := range traitsOf(t.Shape) {
			if trait.Form != "" || trait.Range == "float32" {
				parts = append(parts, fmt.Sprintf("%s.%s %s %s%s", t.Shape.Name, trait.Column, trait.Path, trait.Form, trait.Range))
			}
		}
	}
	slices.Sort(parts)
	return digest(strings.Join(slices.Compact(parts), "\n")), len(parts) > 0
}
