// Command carts builds cart_totals over an event store that Emmett writes, without
// moving or altering its log. It has the flags of rebuild-projections.
package main

import (
	_ "embed"
	"fmt"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/replay/replaycli"
	"github.com/refold/refold/typedtable"
)

type stream struct {
	Cart string `db:"stream_id"`
}

type item struct {
	Product struct {
		Cents int64 `json:"cents"`
	} `json:"product"`
	Quantity int64 `json:"quantity"`
}

type total struct {
	Cart   string `db:"cart,key"`
	Status string `db:"status"`
	Items  int64  `db:"items"`
	Cents  int64  `db:"cents"`
}

var (
	cart    = capability.Columns[stream]()
	payload = capability.Payload[item]("message_data")

	opened    = capability.NewKind("CartOpened", cart)
	added     = capability.NewKind("ItemAdded", cart, payload)
	removed   = capability.NewKind("ItemRemoved", cart, payload)
	confirmed = capability.NewKind("CartConfirmed", cart)
	cancelled = capability.NewKind("CartCancelled", cart)
	viewed    = capability.NewKind("CouponViewed") // known, and of no interest

	totals = typedtable.New[string, total]("cart_totals")
)

//go:embed main.go
var source string

var carts = projection.New("carts", projection.Stamp{Version: 1, Code: source}, func(p *projection.Plan) {
	id, line := projection.Read(p, cart), projection.Read(p, payload)
	state := projection.Keep(p, totals)
	update := func(change func(*total)) func(capability.Header) error {
		return func(capability.Header) error {
			t, found := state.Get(id.Row().Cart)
			if !found {
				return fmt.Errorf("cart %q is not open", id.Row().Cart)
			}
			change(&t)
			state.Put(t)
			return nil
		}
	}
	count := func(sign int64) func(*total) {
		return func(t *total) {
			i := line.Row()
			t.Items, t.Cents = t.Items+sign*i.Quantity, t.Cents+sign*i.Quantity*i.Product.Cents
		}
	}
	p.On(opened, func(capability.Header) error {
		state.Put(total{Cart: id.Row().Cart, Status: "open"})
		return nil
	})
	p.On(added, update(count(+1)))
	p.On(removed, update(count(-1)))
	p.On(confirmed, update(func(t *total) { t.Status = "confirmed" }))
	p.On(cancelled, func(capability.Header) error {
		state.Delete(id.Row().Cart)
		return nil
	})
})

var schema = replay.Schema{
	Name:        "carts",
	Log:         capability.Log{Table: "emt_messages", Position: "global_position", Kind: "message_type", Time: "created", TimeFormat: capability.TimeText},
	Kinds:       []*capability.Kind{opened, added, removed, confirmed, cancelled, viewed},
	Projections: []*projection.Projection{carts},
}

func main() { replaycli.Rebuild(schema, replaycli.Options{}) }
