package typedtable_test

import (
	"fmt"
	"time"

	"github.com/refold/refold/typedtable"
)

func Example() {
	type LineKey struct {
		Order string `db:"order_id,key"`
		Item  string `db:"item,key"`
	}
	type Line struct {
		LineKey
		Shipped *time.Time `db:"shipped,index"`
		Tags    []string   `db:"tags"`
	}
	lines := typedtable.New[LineKey, Line]("lines")

	fmt.Println("SELECT", lines.Columns("l"))
	line, _, err := lines.Decode([]any{"o1", "pen", nil, `["gift"]`}, 0)
	fmt.Println(line, err)
	_, _, err = lines.Decode([]any{"o1", "pen", "today", "[]"}, 0)
	fmt.Println(err)
	// Output:
	// SELECT "l"."order_id", "l"."item", "l"."shipped", "l"."tags"
	// {{o1 pen} <nil> [gift]} <nil>
	// lines.shipped: found the text "today" where a time in microseconds since 1970 belongs
}
