package projection_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/typedtable"
)

type Order struct {
	ID string `db:"id,index"`
}

type Item struct {
	SKU string `db:"sku"`
}

type LineKey struct {
	Order string `db:"order_id,key"`
	SKU   string `db:"sku,key"`
}

type Line struct {
	LineKey
	Count int `db:"count"`
}

var (
	order     = capability.New[Order]("order")
	item      = capability.New[Item]("item")
	added     = capability.NewKind("added", order, item)
	cancelled = capability.NewKind("cancelled", order)
	lines     = typedtable.New[LineKey, Line]("lines")
)

var basket = projection.New("basket", projection.Stamp{Version: 1}, func(p *projection.Plan) {
	which, what := projection.Read(p, order), projection.Read(p, item)
	state := projection.Keep(p, lines)
	linesOf := projection.List[string](state)
	p.On(added, func(capability.Header) error {
		key := LineKey{which.Row().ID, what.Row().SKU}
		was, _ := state.Get(key)
		state.Put(Line{key, was.Count + 1})
		return nil
	})
	p.On(cancelled, func(capability.Header) error {
		for _, line := range linesOf(which.Row().ID) {
			state.Delete(line.LineKey)
		}
		return nil
	})
})

func Example() {
	dir, err := os.MkdirTemp("", "shop")
	check(err)
	defer os.RemoveAll(dir)
	ctx := context.Background()
	schema := replay.Schema{Name: "shop", Kinds: []*capability.Kind{added, cancelled}, Projections: []*projection.Projection{basket}}
	store, err := replay.Open(ctx, filepath.Join(dir, "shop.db"), schema, replay.Options{})
	check(err)
	defer store.Close()

	for _, record := range []capability.Record{
		added.New(order.With(Order{"o1"}), item.With(Item{"pen"})),
		added.New(order.With(Order{"o2"}), item.With(Item{"ink"})),
		cancelled.New(order.With(Order{"o1"})),
	} {
		_, err := store.Append(ctx, record)
		check(err)
	}
	err = store.Read(ctx, func(s *replay.Snapshot) error {
		query := typedtable.Query{Where: []typedtable.Filter{typedtable.Gt("count", 0)}, Limit: 20}
		for line, err := range lines.Select(s, query) {
			if err != nil {
				return err
			}
			fmt.Println(line.Order, line.SKU, line.Count)
		}
		return nil
	})
	check(err)
	// Output: o2 ink 1
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
