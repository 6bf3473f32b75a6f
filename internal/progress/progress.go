// Package progress turns the phases of a long job into one fraction that only rises.
package progress

import "sync"

// Meter follows one job. It is safe for concurrent use, and a nil Meter does nothing.
type Meter struct {
	tell func(phase string, fraction float64)

	mu       sync.Mutex
	phase    string
	from, to float64 // the phase's part of the whole
	told     float64
}

// New returns a meter that calls tell, or nil if that is nil.
func New(tell func(phase string, fraction float64)) *Meter {
	if tell == nil {
		return nil
	}
	return &Meter{tell: tell}
}

// Begin starts a phase, which takes the job from where the last one ends up to a fraction.
func (m *Meter) Begin(phase string, until float64) {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.phase = phase
	m.from = m.to
	m.to = max(m.to, until)
	m.told = m.from
	m.tell(phase, m.told)
}

// Step says how much of the present phase is done.
func (m *Meter) Step(done, total int64) {
	if m == nil || total <= 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	fraction := min(m.from+(m.to-m.from)*float64(done)/float64(total), m.to)
	if fraction > m.told {
		m.told = fraction
		m.tell(m.phase, fraction)
	}
}

// StepAnd returns a function that calls Step and another, which may be nil. It returns nil if
// that would do nothing.
func (m *Meter) StepAnd(other func(done, total int64)) func(done, total int64) {
	if m == nil {
		return other
	}
	return func(done, total int64) {
		m.Step(done, total)
		if other != nil {
			other(done, total)
		}
	}
}

// Rest returns a function to make the meter of another job with, which is the last part of this one.
func (m *Meter) Rest() func(phase string, fraction float64) {
	if m == nil {
		return nil
	}
	start := m.to
	return func(phase string, fraction float64) { m.tell(phase, start+(1-start)*fraction) }
}
