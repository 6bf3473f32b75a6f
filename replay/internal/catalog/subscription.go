package catalog

import (
	"maps"
	"slices"
	"strings"
)

// subscriptionPrefix starts the name of a subscription's row among the positions. As with a
// failure's, the comma keeps it apart from the projections.
const subscriptionPrefix = "subscription,"

// Subscription is how far a subscriber has got.
type Subscription struct {
	Name     string
	Position Position
	Failure  *Failure // or nil
}

// Subscription returns a subscription, and whether it has ever run.
func (s *Session) Subscription(name string) (Subscription, bool) {
	position, found := s.positions[subscriptionPrefix+name]
	return Subscription{Name: name, Position: position, Failure: s.readFailure(failurePrefix + subscriptionPrefix + name)}, found
}

// Subscriptions returns every subscription, in order of name.
func (s *Session) Subscriptions() []Subscription {
	var all []Subscription
	for _, row := range slices.Sorted(maps.Keys(s.positions)) {
		if name, is := strings.CutPrefix(row, subscriptionPrefix); is {
			subscription, _ := s.Subscription(name)
			all = append(all, subscription)
		}
	}
	return all
}

// SaveSubscription stores a subscription's position, and its failure or the lack of one.
func (s *Session) SaveSubscription(subscription Subscription) error {
	row := subscriptionPrefix + subscription.Name
	if err := writePosition(s.Tx, s.Schema.Name, row, subscription.Position); err != nil {
		return err
	}
	if subscription.Failure != nil {
		return s.writeFailure(failurePrefix+row, *subscription.Failure)
	}
	if _, failed := s.positions[failurePrefix+row]; failed {
		return s.deletePosition(failurePrefix + row)
	}
	return nil
}

// DropSubscription forgets a subscription.
func (s *Session) DropSubscription(name string) error {
	if err := s.deletePosition(failurePrefix + subscriptionPrefix + name); err != nil {
		return err
	}
	return s.deletePosition(subscriptionPrefix + name)
}
