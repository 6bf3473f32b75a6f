// Package replaytest tests projections: given records, when records, then rows.
//
//	replaytest.Given(t, schema, deposit("ann", 500)).
//		When(deposit("ann", 250)).
//		Then(replaytest.Rows(balances, Balance{"ann", 750}))
//
// Every scenario runs live on a real database, which is reopened between records.
// Then it is compared with a replay, compared again over a year later, rebuilt, and
// checked once more. So a projection that keeps state in a captured variable, or
// reads the clock, fails its first test with a message that says which. Deferred
// projections are caught up before the checks. [Scenario.On] runs it on PostgreSQL.
//
// # Hazards
//
// A scenario runs in a [testing/synctest] bubble, so it cannot be started inside
// one. Its clock stands at midnight UTC on 1 January 2000, which is the time of
// each record that has none of its own.
package replaytest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/replay"
)

// Scenario is a history and what happens next. Nothing runs until Then or ThenRefused.
type Scenario struct {
	t           *testing.T
	schema      replay.Schema
	given, when []func(*replay.Tx) error
	ended       bool
	server      server // or the zero server, for SQLite
}

// Given starts a scenario with the records that are already in history.
func Given(t *testing.T, schema replay.Schema, records ...capability.Record) *Scenario {
	t.Helper()
	s := &Scenario{t: t, schema: schema, given: appends(records)}
	t.Cleanup(func() {
		if !s.ended {
			t.Error("replaytest: a scenario was never run; end it with Then or ThenRefused")
		}
	})
	return s
}

func appends(records []capability.Record) (writes []func(*replay.Tx) error) {
	for _, r := range records {
		writes = append(writes, func(tx *replay.Tx) error {
			_, err := tx.Append(r)
			return err
		})
	}
	return writes
}

// When appends records, each in a transaction of its own.
func (s *Scenario) When(records ...capability.Record) *Scenario {
	s.when = append(s.when, appends(records)...)
	return s
}

// WhenWrite runs a write transaction, as for a business rule that reads, decides
// and appends.
func (s *Scenario) WhenWrite(write func(*replay.Tx) error) *Scenario {
	s.when = append(s.when, write)
	return s
}

// Then runs the scenario, and fails the test unless it leaves these rows.
func (s *Scenario) Then(want ...Expectation) {
	s.t.Helper()
	if _, err := s.run(false, want); err != nil {
		s.t.Error(err)
	}
}

// ThenRefused runs the scenario, and fails the test unless its last step is refused
// with a message that contains text, and it leaves these rows. It returns the refusal.
func (s *Scenario) ThenRefused(text string, want ...Expectation) error {
	s.t.Helper()
	refusal, err := s.run(true, want)
	if err != nil {
		s.t.Error(err)
	} else if !strings.Contains(refusal.Error(), text) {
		s.t.Errorf("the refusal does not say %q: %v", text, refusal)
	}
	return refusal
}

func (s *Scenario) run(refused bool, want []Expectation) (refusal, err error) {
	s.ended = true
	target, err := s.server.newTarget(s.t)
	if err != nil {
		return nil, err
	}
	// A context makes its channel on first use. If a step did that inside the bubble, closing
	// the channel at the end of the test would kill the process.
	s.t.Context().Done()
	synctest.Test(s.t, func(t *testing.T) {
		r := run{t.Context(), target, s.server.backend, s.schema}
		refusal, err = r.live(s.given, s.when, refused)
		if err == nil {
			err = r.with(func(store *replay.Store) error { return r.verify(store, want) })
		}
	})
	return refusal, err
}

type run struct {
	ctx     context.Context //nolint:containedctx // It is the test's.
	target  string
	backend replay.Backend
	schema  replay.Schema
}

func (r run) with(use func(*replay.Store) error) error {
	store, err := replay.Open(r.ctx, r.target, r.schema, replay.Options{Backend: r.backend, RelaxedSync: true})
	if err != nil {
		return err
	}
	defer store.Close()
	return use(store)
}

func (r run) live(given, when []func(*replay.Tx) error, refused bool) (refusal, err error) {
	if err := r.with(func(*replay.Store) error { return nil }); err != nil {
		return nil, err
	}
	step := func(write func(*replay.Tx) error) error {
		return r.with(func(store *replay.Store) error { return store.Write(r.ctx, write) })
	}
	for i, write := range given {
		if err := step(write); err != nil {
			return nil, fmt.Errorf("given record %d was refused: %w", i+1, err)
		}
	}
	for i, write := range when {
		refusal = step(write)
		if refusal != nil && (!refused || i < len(when)-1) {
			return nil, fmt.Errorf("step %d of When was refused: %w", i+1, refusal)
		}
	}
	if refused && refusal == nil {
		return nil, errors.New("the last step of When should have been refused, and was not")
	}
	return refusal, nil
}

func (r run) verify(store *replay.Store, want []Expectation) error {
	if err := store.CatchUp(r.ctx); err != nil {
		return fmt.Errorf("a deferred projection stopped: %w", err)
	}
	if err := r.checkSound(store); err != nil {
		return err
	}
	if err := r.compare(store); err != nil {
		return fmt.Errorf("a replay disagrees with the live appends, so a handler keeps state in a captured variable, "+
			"or depends on a random number or the order of a map; keep state with projection.Keep:\n%w", err)
	}
	time.Sleep(400*24*time.Hour + time.Hour + time.Minute + time.Second + 1001*time.Microsecond)
	if err := r.compare(store); err != nil {
		return fmt.Errorf("a later replay disagrees with the live appends, so a handler reads the clock; "+
			"use the header's At, or store the time in the record:\n%w", err)
	}
	if err := r.expect(store, "after the live appends", want); err != nil {
		return err
	}
	if _, err := store.Rebuild(r.ctx, replay.RebuildOptions{}); err != nil {
		return err
	}
	return r.expect(store, "after a rebuild", want)
}

func (r run) compare(store *replay.Store) error {
	result, err := store.Compare(r.ctx, replay.CompareOptions{})
	for _, table := range result.Tables {
		for _, diff := range table.Diffs {
			err = errors.Join(err, fmt.Errorf("  %s of projection %s: %s", table.Name, table.Projection, diff))
		}
	}
	return err
}

// checkSound fails on what a comparison finds beside rows that differ. Only a step's own SQL
// can cause that.
func (r run) checkSound(store *replay.Store) error {
	result, err := store.Compare(r.ctx, replay.CompareOptions{})
	problems := result.Problems
	for _, table := range result.Tables {
		for _, p := range table.Problems {
			problems = append(problems, replay.Problem{Code: p.Code, Detail: table.Name + ": " + p.Detail})
		}
	}
	for _, p := range problems {
		err = errors.Join(err, fmt.Errorf("the steps left a problem, %s: %s", p.Code, p.Detail))
	}
	for _, stray := range result.Strays {
		err = errors.Join(err, fmt.Errorf("the steps left a stray row in %s, at seq %d", stray.Table, stray.Seq))
	}
	return err
}

func (r run) expect(store *replay.Store, when string, want []Expectation) error {
	return store.Read(r.ctx, func(s *replay.Snapshot) (err error) {
		for _, e := range want {
			err = errors.Join(err, e.check(s))
		}
		if err != nil {
			return fmt.Errorf("%s, %w", when, err)
		}
		return nil
	})
}
