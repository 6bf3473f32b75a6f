package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"strconv"

	"github.com/google/uuid"
	"github.com/shopspring/decimal"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/typedtable"
)

var errRefused = errors.New("refused")

func routes(store *replay.Store) http.Handler {
	s := service{store}
	mux := http.NewServeMux()
	mux.Handle("PUT /customers/{id}", answer(s.nameCustomer))
	mux.Handle("POST /customers/{id}/orders", answer(s.placeOrder))
	mux.Handle("GET /orders", answer(s.listOrders))
	mux.Handle("GET /revenue", answer(s.showRevenue))
	return http.MaxBytesHandler(mux, 1<<20)
}

// answer writes a function's result as JSON.
func answer[T any](serve func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		result, err := serve(r)
		switch {
		case errors.Is(err, errRefused):
			http.Error(w, err.Error(), http.StatusBadRequest)
		case err != nil:
			log.Print(err)
			http.Error(w, "it could not be done", http.StatusInternalServerError)
		default:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(result) // If this fails, the client has gone.
		}
	}
}

// readRequest reads the customer's id from the path, and a T from the body.
func readRequest[T any](r *http.Request) (id uuid.UUID, body T, err error) {
	id, err = uuid.Parse(r.PathValue("id"))
	if err := errors.Join(err, json.NewDecoder(r.Body).Decode(&body)); err != nil {
		return id, body, fmt.Errorf("%w: %w", errRefused, err)
	}
	return id, body, nil
}

type service struct{ store *replay.Store }

// nameCustomer registers or renames a customer, and returns the record's seq.
func (s service) nameCustomer(r *http.Request) (int64, error) {
	id, name, err := readRequest[naming](r)
	if err != nil {
		return 0, err
	}
	return s.store.Append(r.Context(), named.New(customerOf.With(customerRef{id}), nameOf.With(name)))
}

// placeOrder returns the record's seq. The rules are here, and not in the handlers.
func (s service) placeOrder(r *http.Request) (int64, error) {
	id, bought, err := readRequest[purchase](r)
	if err != nil {
		return 0, err
	}
	record := ordered.New(customerOf.With(customerRef{id}), purchaseOf.With(bought))
	for {
		asOf, err := s.checkOrder(r.Context(), id, bought)
		if err != nil {
			return 0, err
		}
		// No customer is ever removed, so only another order with this id could change the decision.
		sameID := capability.Query{After: asOf, Where: []capability.Match{purchaseOf.Where(typedtable.Eq("id", bought.ID))}}
		seq, err := s.store.AppendUnless(r.Context(), []capability.Query{sameID}, record)
		if !errors.Is(err, replay.ErrConflict) {
			return seq, err
		}
	}
}

// checkOrder decides in a snapshot, while others go on writing. It returns the last seq that it took into account.
func (s service) checkOrder(ctx context.Context, buyer uuid.UUID, bought purchase) (asOf int64, err error) {
	err = s.store.Read(ctx, func(now *replay.Snapshot) error {
		_, known, customerErr := customers.Get(now, buyer)
		_, placed, orderErr := orders.Get(now, bought.ID)
		if err := errors.Join(customerErr, orderErr); err != nil {
			return err
		}
		if !known || placed || !bought.Total.IsPositive() {
			return fmt.Errorf("%w: an order needs a known customer, a new id and a positive total", errRefused)
		}
		asOf = now.AsOf()
		return nil
	})
	return asOf, err
}

// listOrders returns a page of orders, the largest first. The total and the id of its last one
// ask for the next page.
func (s service) listOrders(r *http.Request) (page []order, err error) {
	query := typedtable.Query{OrderBy: []string{"total"}, Descending: true, Limit: 50}
	if r.FormValue("id") != "" {
		id, idErr := uuid.Parse(r.FormValue("id"))
		total, totalErr := decimal.NewFromString(r.FormValue("total"))
		if err := errors.Join(idErr, totalErr); err != nil {
			return nil, fmt.Errorf("%w: %w", errRefused, err)
		}
		query.After = orders.Bookmark(order{ID: id, Total: total})
	}
	return selectAll(r, s.store, orders, query)
}

// showRevenue returns each day's takings, with every order up to the seq that it is given.
func (s service) showRevenue(r *http.Request) ([]takings, error) {
	seq, _ := strconv.ParseInt(r.FormValue("seq"), 10, 64) // With none, it does not wait.
	if err := s.store.WaitFor(r.Context(), "revenue", seq); err != nil {
		return nil, err
	}
	return selectAll(r, s.store, dailyTakings, typedtable.Query{})
}

func selectAll[K, R any](r *http.Request, store *replay.Store, table *typedtable.Table[K, R], q typedtable.Query) ([]R, error) {
	rows := []R{}
	err := store.Read(r.Context(), func(s *replay.Snapshot) error {
		for row, err := range table.Select(s, q) {
			if err != nil {
				return err
			}
			rows = append(rows, row)
		}
		return nil
	})
	return rows, err
}
