package replaytest

import (
	"context"
	"errors"
	"path/filepath"
	"testing"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/replay"
)

// On runs the scenario on a PostgreSQL server, in a schema that it makes and then drops. Pass
// postgres.Backend(), and the URL of a user who may create schemas. With an empty URL the test
// is skipped, so that one from the environment can be passed as it is.
func (s *Scenario) On(postgres replay.Backend, url string) *Scenario {
	s.t.Helper()
	if url == "" {
		s.ended = true
		s.t.Skip("replaytest: there is no PostgreSQL URL")
	}
	s.server = server{postgres, url}
	return s
}

// server is where a scenario runs.
type server struct {
	backend replay.Backend
	url     string
}

// newTarget returns a place for a store, which goes when the test ends.
func (s server) newTarget(t *testing.T) (string, error) {
	if s.url == "" {
		return filepath.Join(t.TempDir(), "scenario.db"), nil
	}
	sandboxes, ok := s.backend.(backend.Sandboxer)
	if !ok {
		return "", errors.New("replaytest: give On the result of postgres.Backend()")
	}
	target, drop, err := sandboxes.NewSandbox(t.Context(), s.url)
	if err != nil {
		return "", err
	}
	t.Cleanup(func() {
		if err := drop(context.WithoutCancel(t.Context())); err != nil {
			t.Error(err)
		}
	})
	return target, nil
}
