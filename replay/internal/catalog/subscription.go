package catalog

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// subscriptionPrefix starts the name of a subscription's row among the positions. As with a
// failure's, the comma keeps it apart from the projections.
const subscriptionPrefix = "subscription,"

// Subscription is how far a subscriber has got.
type Subscription struct {
	Name     string
	Position Position
}

// Subscriptions is how far each subscriber has got.
type Subscriptions struct{ s *Session }

// Subscriptions returns how far each subscriber has got.
func (s *Session) Subscriptions() Subscriptions { return Subscriptions{s} }

// Position returns how far a subscription has got, and whether it has ever run.
func (all Subscriptions) Position(name string) (Position, bool) {
	position, found := all.s.positions[subscriptionPrefix+name]
	return position, found
}

// Failure returns what keeps a subscription from going on, or nil.
func (all Subscriptions) Failure(name string) (*Failure, error) {
	return all.s.Failures().read(subscriptionFailureRow(name))
}

func subscriptionFailureRow(name string) string { return failurePrefix + subscriptionPrefix + name }

// List returns every subscription, in order of name.
func (all Subscriptions) List() []Subscription {
	var list []Subscription
	for _, row := range slices.Sorted(maps.Keys(all.s.positions)) {
		if name, is := strings.CutPrefix(row, subscriptionPrefix); is {
			list = append(list, Subscription{Name: name, Position: all.s.positions[row]})
		}
	}
	return list
}

// Start gives a subscription that has never run its first position.
func (all Subscriptions) Start(name string, at Position) error {
	return writePosition(all.s.Tx, all.s.Schema.Name, subscriptionPrefix+name, at)
}

// NoteFailure notes what keeps a subscription from going on.
func (all Subscriptions) NoteFailure(name string, failure Failure) error {
	return all.s.Failures().write(subscriptionFailureRow(name), failure)
}

// Progress is a step that a subscriber has taken.
type Progress struct {
	Subscription string
	From, To     Position
	// EndsFailure says that a failure is noted, and no longer holds.
	EndsFailure bool
}

// ErrMoved refuses progress that does not start at the stored position.
var ErrMoved = errors.New("another process has moved the subscription")

// Move stores a subscriber's progress.
func (all Subscriptions) Move(p Progress) error {
	_, err := p.store(all.s.Tx, all.s.Schema.Name)
	return err
}

// MoveSubscription stores a subscriber's progress in a transaction of its own, which on a server does not
// take the write lock. It returns the catalog's generation.
func (d *Database) MoveSubscription(ctx context.Context, p Progress) (generation int64, err error) {
	err = d.inTx(ctx, backend.Aside, func(tx backend.Tx) (err error) {
		generation, err = p.store(tx, d.Schema.Name)
		return err
	})
	return generation, err
}

// store compares and sets, so it is safe with the write lock or without.
func (p Progress) store(tx backend.Tx, history string) (generation int64, err error) {
	const sql = "UPDATE refold_positions SET seq = $1, fingerprint = $2, revision = revision + 1" +
		" WHERE history = $3 AND projection = $4 AND seq = $5" +
		" RETURNING (SELECT g.revision FROM refold_positions g WHERE g.history = $3 AND g.projection = '" + generationRow + "')"
	row, err := backend.First(tx.Query(sql, data.Int(p.To.Seq), data.Text(p.To.storedFingerprint()),
		data.Text(history), data.Text(subscriptionPrefix+p.Subscription), data.Int(p.From.Seq)))
	if err != nil {
		return 0, err
	}
	if row == nil {
		return 0, ErrMoved
	}
	if p.EndsFailure {
		err = deletePosition(tx, history, subscriptionFailureRow(p.Subscription))
	}
	return row[0].Int, err
}

// Drop forgets a subscription.
func (all Subscriptions) Drop(name string) error {
	if err := all.s.PassedOver().removeAll(name); err != nil {
		return err
	}
	if err := all.s.Positions().delete(subscriptionFailureRow(name)); err != nil {
		return err
	}
	return all.s.Positions().delete(subscriptionPrefix + name)
}
