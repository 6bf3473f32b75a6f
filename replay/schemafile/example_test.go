package schemafile_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/refold/refold/replay"
	"github.com/refold/refold/replay/schemafile"
)

// This audits a table that another program keeps.
func Example() {
	const file = `
log(name = "shop", source = "events", position = "id", kind = "type", data = "payload")
orders = table("orders", key = {"id": "text"}, columns = {"total": "int"}, external = True)
projection("orders", tables = [orders], on = {"Placed": lambda e: orders.put(e.data)})
`
	const program = `
CREATE TABLE events (id INTEGER PRIMARY KEY, type TEXT, payload TEXT);
CREATE TABLE orders (id TEXT PRIMARY KEY, total INTEGER);
INSERT INTO events VALUES (1, 'Placed', '{"id": "a", "total": 5}');
INSERT INTO orders VALUES ('a', 4)`

	ctx, dir := context.Background(), must(os.MkdirTemp("", "shop"))
	defer os.RemoveAll(dir)
	database, path := filepath.Join(dir, "shop.db"), filepath.Join(dir, "audit.star")
	db := must(sql.Open("sqlite3", database))
	defer db.Close()
	must(db.ExecContext(ctx, program))
	must(0, os.WriteFile(path, []byte(file), 0o600))

	schema := must(schemafile.Load(path))
	store := must(replay.Open(ctx, database, schema, replay.Options{ReadOnly: true}))
	defer store.Close()
	fmt.Println(must(store.Compare(ctx, replay.CompareOptions{})).Tables[0].Diffs[0])
	// Output: changed  id="a": total is 4, should be 5  (expected from record 1)
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}
