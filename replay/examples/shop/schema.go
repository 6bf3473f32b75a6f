package main

import (
	_ "embed" // for the stamp
	"time"

	"github.com/google/uuid"
	"github.com/shopspring/decimal"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/typedtable"
)

// These are what records carry.
type (
	customerRef struct {
		ID uuid.UUID `db:"id,native,index"`
	}
	naming struct {
		Name string `db:"name"`
	}
	purchase struct {
		ID    uuid.UUID       `db:"id,native"`
		Total decimal.Decimal `db:"total,decimal"`
		Items []string        `db:"items,native"`
	}
	// centsPurchase is how the shop's first build recorded an order.
	centsPurchase struct {
		ID    uuid.UUID `db:"id,native"`
		Cents int64     `db:"cents"`
	}
)

// These are the rows of the projections.
type (
	customer struct {
		ID   uuid.UUID `db:"id,native,key"`
		Name string    `db:"name"`
	}
	order struct {
		ID       uuid.UUID       `db:"id,native,key"`
		Customer uuid.UUID       `db:"customer,native,index"`
		Name     string          `db:"name"`
		Total    decimal.Decimal `db:"total,decimal,index"`
		Items    []string        `db:"items,native"`
		Placed   time.Time       `db:"placed,native"`
	}
	takings struct {
		Day   time.Time       `db:"day,native,key"`
		Total decimal.Decimal `db:"total,decimal"`
	}
)

var (
	customerOf = capability.New[customerRef]("customer")
	nameOf     = capability.New[naming]("name")
	purchaseOf = capability.New[purchase]("purchase")
	centsOf    = capability.New[centsPurchase]("cents_purchase")

	named          = capability.NewKind("named", customerOf, nameOf)
	ordered        = capability.NewKind("ordered", customerOf, purchaseOf)
	orderedInCents = capability.NewKind("ordered in cents", customerOf, centsOf)

	customers    = typedtable.New[uuid.UUID, customer]("customers")
	orders       = typedtable.New[uuid.UUID, order]("orders")
	dailyTakings = typedtable.New[time.Time, takings]("daily_takings")
)

//go:embed schema.go
var source string

var stamp = projection.Stamp{Version: 1, Code: source}

var fromCents = projection.Upcast(orderedInCents, ordered, stamp, func(old capability.Record) ([]capability.Part, error) {
	who, _ := customerOf.Of(old)
	was, _ := centsOf.Of(old)
	return []capability.Part{customerOf.With(who), purchaseOf.With(purchase{ID: was.ID, Total: decimal.New(was.Cents, -2)})}, nil
})

var customerList = projection.New("customers", stamp, func(p *projection.Plan) {
	who, name := projection.Read(p, customerOf), projection.Read(p, nameOf)
	state := projection.Keep(p, customers)
	p.On(named, func(capability.Header) error {
		state.Put(customer{ID: who.Row().ID, Name: name.Row().Name})
		return nil
	})
})

var orderBook = projection.New("orders", stamp, func(p *projection.Plan) {
	who, what := projection.Read(p, customerOf), projection.Read(p, purchaseOf)
	known, state := projection.Consult(p, customers), projection.Keep(p, orders)
	ordersOf := projection.ListBy[uuid.UUID](state, "customer")
	p.On(ordered, func(h capability.Header) error {
		buyer, _ := known.Get(who.Row().ID)
		bought := what.Row()
		state.Put(order{ID: bought.ID, Customer: buyer.ID, Name: buyer.Name, Total: bought.Total, Items: bought.Items, Placed: h.At})
		return nil
	})
	p.On(named, func(capability.Header) error {
		buyer, _ := known.Get(who.Row().ID)
		for _, o := range ordersOf(buyer.ID) {
			o.Name = buyer.Name
			state.Put(o)
		}
		return nil
	})
})

var revenue = projection.New("revenue", stamp, func(p *projection.Plan) {
	what, state := projection.Read(p, purchaseOf), projection.Keep(p, dailyTakings)
	p.On(ordered, func(h capability.Header) error {
		day := h.At.Truncate(24 * time.Hour)
		was, _ := state.Get(day)
		state.Put(takings{Day: day, Total: was.Total.Add(what.Row().Total)})
		return nil
	})
})

var schema = replay.Schema{
	Name:        "shop",
	Kinds:       []*capability.Kind{named, ordered, orderedInCents},
	Projections: []*projection.Projection{customerList, orderBook},
	Deferred:    []*projection.Projection{revenue},
	Upcasters:   []*projection.Upcaster{fromCents},
}
