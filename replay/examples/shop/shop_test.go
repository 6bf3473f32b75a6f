package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/shopspring/decimal"

	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/replay/postgres"
	"github.com/refold/refold/replay/replaytest"
)

func TestARenameReachesOldOrders(t *testing.T) {
	ann, first := uuid.UUID{1}, uuid.UUID{2}
	ref, day := customerOf.With(customerRef{ann}), time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	total := decimal.RequireFromString("12.50")
	replaytest.Given(t, schema, named.New(ref, nameOf.With(naming{"Ann"})), orderedInCents.New(ref, centsOf.With(centsPurchase{first, 1250}))).
		On(postgres.Backend(), os.Getenv("REFOLD_POSTGRES_URL")).
		When(named.New(ref, nameOf.With(naming{"Anne"}))).
		Then(
			replaytest.Rows(orders, order{ID: first, Customer: ann, Name: "Anne", Total: total, Placed: day}),
			replaytest.Rows(dailyTakings, takings{day, total}))
}

func call[T any](method, url, body string) (result T) {
	response, err := http.DefaultClient.Do(Must(http.NewRequest(method, url, strings.NewReader(body))))
	Must(0, err)
	defer response.Body.Close()
	text := Must(io.ReadAll(response.Body))
	if err := json.Unmarshal(text, &result); err != nil {
		panic(fmt.Sprintf("%s %s: %s", method, url, text))
	}
	return result
}

func TestFiftyClientsShareFourConnectionsWithoutCgo(t *testing.T) {
	const clients, ordersEach = 50, 4
	db, dir := Postgres(t), t.TempDir()
	t.Setenv("CGO_ENABLED", "0")
	Check(t, Build(dir, "replay/examples/shop"))
	shop := exec.CommandContext(t.Context(), filepath.Join(dir, "shop"), db.With("pool_max_conns", "4").Target, "127.0.0.1:0")
	shop.Stderr = os.Stderr
	lines := bufio.NewScanner(Must(shop.StdoutPipe()))
	Check(t, shop.Start())
	lines.Scan()
	base := "http://" + strings.TrimPrefix(lines.Text(), "listening on ")

	var running sync.WaitGroup
	for i := range clients {
		running.Go(func() {
			customer := base + "/customers/" + uuid.NewString()
			call[int64]("PUT", customer, `{"Name": "new"}`)
			for range ordersEach {
				seq := call[int64]("POST", customer+"/orders", fmt.Sprintf(`{"ID": %q, "Total": "%d.10", "Items": ["pen"]}`, uuid.New(), i))
				call[[]takings]("GET", fmt.Sprint(base, "/revenue?seq=", seq), "")
			}
			call[int64]("PUT", customer, `{"Name": "regular"}`)
		})
	}
	running.Wait()
	const others = "SELECT count(*) <= 4 FROM pg_stat_activity WHERE application_name = current_schema() AND pid <> pg_backend_pid()"
	Equal(t, db.Rows(others), []string{"true"})
	Equal(t, db.Rows("SELECT sum(total) = 4920 FROM daily_takings"), []string{"true"})

	unbilled := map[string]bool{}
	for page := call[[]order]("GET", base+"/orders", ""); len(page) > 0; {
		for _, o := range page {
			Equal(t, o.Name, "regular")
			unbilled[fmt.Sprint("invoice ", o.ID, " ", o.Total.StringFixed(2))] = true
		}
		last := page[len(page)-1]
		page = call[[]order]("GET", fmt.Sprintf("%s/orders?id=%s&total=%s", base, last.ID, last.Total), "")
	}
	Equal(t, len(unbilled), clients*ordersEach)
	for len(unbilled) > 0 && lines.Scan() {
		Equal(t, unbilled[lines.Text()], true)
		delete(unbilled, lines.Text())
	}
	Check(t, shop.Process.Signal(os.Interrupt))
	Check(t, shop.Wait())
	Equal(t, len(unbilled), 0)
	Clean(t, db.Open(schema))
}
