package capability_test

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/refold/refold/capability"
)

func ExampleRecord_String() {
	type Invoice struct {
		Total string    `db:"total,decimal"`
		Due   time.Time `db:"due"`
		Paid  bool      `db:"paid"`
		Lines []string  `db:"lines"`
		Note  *string   `db:"note"`
	}
	invoice := capability.New[Invoice]("invoice")
	march := time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	r := capability.NewKind("issued", invoice).New(invoice.With(Invoice{Total: "12.50", Due: march, Lines: []string{"pen"}}))
	r.Seq, r.At = 7, march
	fmt.Println(r)
	text, err := json.Marshal(r)
	fmt.Println(string(text), err)
	// Output:
	// 7 issued 2026-03-01T00:00:00Z invoice{total="12.5" due=2026-03-01T00:00:00Z paid=false lines="[\"pen\"]" note=NULL}
	// {"Seq":7,"Kind":"issued","At":"2026-03-01T00:00:00Z","Parts":{"invoice":{"due":"2026-03-01T00:00:00Z","lines":["pen"],"note":null,"paid":false,"total":"12.5"}}} <nil>
}
