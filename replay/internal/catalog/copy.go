package catalog

import (
	"slices"

	"github.com/refold/refold/internal/backend"
)

// CopyHistory makes an empty database a store of this history, up to a seq, with no
// projections built. It leaves out a log that cannot be copied.
func (s *Session) CopyHistory(to backend.Tx, through int64) error {
	if err := s.Health().CheckUnfiltered(nil); err != nil {
		return err
	}
	if err := migrate(to, 0); err != nil {
		return err
	}
	if s.CanCopyHistory() {
		if err := s.History().CopyTo(to, through); err != nil {
			return backend.LostIfCorrupt(err)
		}
	}
	if err := s.Register().copyTo(to, through); err != nil {
		return err
	}
	if err := s.PassedOver().copyTo(to, through); err != nil {
		return err
	}
	// A subscriber that is started on the copy must not do again what it has done.
	for _, subscription := range s.Subscriptions().List() {
		position := subscription.Position
		if position.Seq > through {
			position = Position{Seq: through}
		}
		if err := writePosition(to, s.Schema.Name, subscriptionPrefix+subscription.Name, position); err != nil {
			return err
		}
	}
	d := s.state.document.clone()
	d.Adopted = !s.Schema.History.IsOwn()
	d.Projections = map[string]projectionEntry{}
	d.Scratch = nil
	d.Skipped = slices.DeleteFunc(d.Skipped, func(seq int64) bool { return seq > through })
	return writeDocument(to, s.Schema.Name, d)
}
