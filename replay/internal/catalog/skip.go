package catalog

import (
	"fmt"
	"slices"
)

// Skipped returns the seqs that every replay and read passes over, in order.
func (s *Session) Skipped() []int64 { return slices.Clone(s.state.stored.Skipped) }

// EditSkipList adds seqs to the skip list, and removes others. Doing so twice is harmless.
func (s *Session) EditSkipList(add, remove []int64) error {
	if len(add)+len(remove) == 0 {
		return nil
	}
	if err := s.Evolve(); err != nil {
		return err
	}
	d := s.state.document.clone()
	for _, seq := range slices.Concat(add, remove) {
		exists, err := s.History().Has(seq)
		if err != nil {
			return err
		}
		if !exists && !slices.Contains(d.Skipped, seq) {
			return fmt.Errorf("there is no record %d; the head is %d", seq, s.Head)
		}
	}
	d.Skipped = slices.DeleteFunc(d.Skipped, func(seq int64) bool { return slices.Contains(remove, seq) })
	d.Skipped = append(d.Skipped, add...)
	slices.Sort(d.Skipped)
	d.Skipped = slices.Compact(d.Skipped)
	return s.save(d)
}
