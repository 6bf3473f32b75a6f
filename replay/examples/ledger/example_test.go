package ledger_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/refold/refold/replay"
	"github.com/refold/refold/replay/examples/ledger"
)

func Example() {
	dir, err := os.MkdirTemp("", "ledger")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)
	ctx, path := context.Background(), filepath.Join(dir, "bank.db")

	store, err := replay.Open(ctx, path, ledger.Schema, replay.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer store.Close()
	fmt.Println(store.Write(ctx, func(tx *replay.Tx) error { return ledger.Deposit(tx, "ann", 500) }))
	fmt.Println(store.Write(ctx, func(tx *replay.Tx) error { return ledger.Withdraw(tx, "ann", 900, 1) }))

	err = store.Read(ctx, func(s *replay.Snapshot) error {
		for record, err := range ledger.Statement(s, "ann") {
			fmt.Println(record.Seq, record.Kind, err)
		}
		balance, err := ledger.BalanceOf(s, "ann")
		fmt.Printf("%+v\n", balance)
		return err
	})
	if err != nil {
		log.Panic(err)
	}
	// Output:
	// <nil>
	// not enough money: ann has 500 cents
	// 1 deposited <nil>
	// {Account:ann Cents:500 Version:1}
}
