package replaytest

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/typedtable"
)

// Expectation is all the rows that one table should have.
type Expectation struct{ check func(*replay.Snapshot) error }

// Rows expects a table to have exactly these rows, in any order. They are compared
// as stored, so a time's zone does not matter, and a nil list equals an empty one.
func Rows[K, R any](table *typedtable.Table[K, R], want ...R) Expectation {
	declared := link.Open(table).Table
	return Expectation{func(s *replay.Snapshot) error {
		sides := map[string]string{} // by packed row: "-" if only wanted, "+" if only stored
		add := func(row R, side string) error {
			packed, _, err := declared.Codec.Pack(nil, &row)
			if sides[string(packed)] == "-" && side == "+" {
				side = " "
			}
			sides[string(packed)] = side
			return err
		}
		for _, row := range want {
			if err := add(row, "-"); err != nil {
				return err
			}
		}
		for row, err := range table.Select(s, typedtable.Query{}) {
			if err == nil {
				err = add(row, "+")
			}
			if err != nil {
				return err
			}
		}
		var diff strings.Builder
		equal := true
		for _, row := range slices.Sorted(maps.Keys(sides)) {
			fmt.Fprintf(&diff, "\n%s %s", sides[row], declared.Shape.Describe(row))
			equal = equal && sides[row] == " "
		}
		if equal {
			return nil
		}
		return fmt.Errorf("%s has other rows (- wanted, + stored):%s", table.Name(), diff.String())
	}}
}
