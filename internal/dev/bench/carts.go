package main

import (
	"compress/gzip"
	"database/sql"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/refold/refold/replay/examples/stores"
)

// measureCarts times the carts example and the usual loop, each as a whole process.
func measureCarts() {
	if *carts == "" {
		fmt.Println("\ncarts skipped: give an Emmett store with --carts")
		return
	}
	var source io.Reader = must(os.Open(*carts))
	if strings.HasSuffix(*carts, ".gz") {
		source = must(gzip.NewReader(source))
	}
	path := fresh("carts.db")
	check(os.WriteFile(path, must(io.ReadAll(source)), 0o600))
	process("carts", path)()
	schema := fresh("carts.star")
	check(os.WriteFile(schema, must(stores.Files.ReadFile("emmett-sqlite.star")), 0o600))
	t := alternate(7**runs, identical(func() *sql.DB { return plain(path, "FULL") }, "cart_totals"),
		contender{"file", process("rebuild-projections", path, "--schema", schema)},
		contender{"carts", process("carts", path)}, contender{"loop", process("bench", "carts-loop", path)})
	fmt.Printf("\ncarts %.1f ms, the usual loop %.1f ms: %.2f× faster\n", t["carts"]*1e3, t["loop"]*1e3, t["loop"]/t["carts"])
	fmt.Printf("carts as a schema file %.1f ms: %.2f× the time of the Go example\n", t["file"]*1e3, t["file"]/t["carts"])
}

// cartsLoop is one cursor, encoding/json and one prepared write for each event.
func cartsLoop(args []string) {
	db := plain(args[0], "FULL")
	defer db.Close()
	tx := must(db.BeginTx(ctx, nil))
	p := preparedIn(tx)
	p.exec("DELETE FROM cart_totals")
	rows := must(tx.QueryContext(ctx, "SELECT stream_id, message_type, message_data FROM emt_messages ORDER BY global_position"))
	for rows.Next() {
		var cart, kind string
		var payload sql.RawBytes
		check(rows.Scan(&cart, &kind, &payload))
		switch kind {
		case "CartOpened":
			p.exec("INSERT INTO cart_totals VALUES ($1, 'open', 0, 0)", cart)
		case "CartConfirmed":
			p.exec("UPDATE cart_totals SET status = 'confirmed' WHERE cart = $1", cart)
		case "CartCancelled":
			p.exec("DELETE FROM cart_totals WHERE cart = $1", cart)
		case "ItemAdded", "ItemRemoved":
			var item struct {
				Product struct {
					Cents int64 `json:"cents"`
				} `json:"product"`
				Quantity int64 `json:"quantity"`
			}
			if check(json.Unmarshal(payload, &item)); kind == "ItemRemoved" {
				item.Quantity = -item.Quantity
			}
			p.exec("UPDATE cart_totals SET items = items + $1, cents = cents + $2 WHERE cart = $3", item.Quantity, item.Quantity*item.Product.Cents, cart)
		}
	}
	check(rows.Err())
	check(tx.Commit())
}
