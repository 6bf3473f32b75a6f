// Command damage runs SQL on a SQLite file, so that scripts/demo needs no sqlite3 shell.
package main

import (
	"context"
	"database/sql"
	"errors"
	"log"
	"os"

	_ "github.com/mattn/go-sqlite3"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: damage FILE SQL")
	}
	db, err := sql.Open("sqlite3", os.Args[1])
	if err == nil {
		_, err = db.ExecContext(context.Background(), os.Args[2])
		err = errors.Join(err, db.Close())
	}
	if err != nil {
		log.Fatal(err)
	}
}
