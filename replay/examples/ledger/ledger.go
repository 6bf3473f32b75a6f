// Package ledger is a small complete use of refold: accounts with balances. Its two
// commands are under cmd.
package ledger

import (
	_ "embed" // for the stamp

	"github.com/refold/refold/capability"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/typedtable"
)

// Account says whose record this is.
type Account struct {
	ID string `db:"id,index"`
}

// Money is an amount.
type Money struct {
	Cents int64 `db:"cents"`
}

// Balance is a row of the projection. Version is the seq of the account's last record.
type Balance struct {
	Account string `db:"account,key"`
	Cents   int64  `db:"cents"`
	Version int64  `db:"version"`
}

var (
	account   = capability.New[Account]("account")
	money     = capability.New[Money]("money")
	deposited = capability.NewKind("deposited", account, money)
	withdrawn = capability.NewKind("withdrawn", account, money)
	balances  = typedtable.New[string, Balance]("balances")
)

//go:embed ledger.go
var source string // when this file changes, the rows are rebuilt

var ledger = projection.New("ledger", projection.Stamp{Version: 1, Code: source}, func(p *projection.Plan) {
	who, amount := projection.Read(p, account), projection.Read(p, money)
	state := projection.Keep(p, balances)
	add := func(sign int64) func(capability.Header) error {
		return func(h capability.Header) error {
			was, _ := state.Get(who.Row().ID)
			state.Put(Balance{who.Row().ID, was.Cents + sign*amount.Row().Cents, h.Seq})
			return nil
		}
	}
	p.On(deposited, add(+1))
	p.On(withdrawn, add(-1))
})

// Schema is what replay.Open and the two commands take.
var Schema = replay.Schema{
	Name:        "bank",
	Kinds:       []*capability.Kind{deposited, withdrawn},
	Projections: []*projection.Projection{ledger},
}
