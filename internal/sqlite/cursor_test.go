//go:build cgo

package sqlite

import (
	"strings"
	"testing"

	"github.com/refold/refold/internal/backend"
)

func TestManyParametersBecomePlainOnlyIfTheyAreInOrder(t *testing.T) {
	var args backend.Args
	list := args.Add(backend.Ints(make([]int64, 100))...)
	if got := withPlainParameters(list, 100); got != "?"+strings.Repeat(", ?", 99) {
		t.Errorf("got %s", got)
	}
	for _, sql := range []string{list + ", $1", "'$7', " + list, "$2, $1" + list[len("$1, $2"):]} {
		if got := withPlainParameters(sql, 100); got != sql {
			t.Errorf("%s became %s", sql, got)
		}
	}
}
