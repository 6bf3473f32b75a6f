package rebuild

import (
	"fmt"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/pipeline"
	"github.com/refold/refold/internal/spill"
	"github.com/refold/refold/replay/internal/catalog"
)

// Plain rebuilds projections within one write transaction.
func Plain(s *catalog.Session, job Job) (Result, error) {
	if len(job.Projections) == 0 {
		unknown, err := s.UnknownKinds()
		return Result{Head: s.Head, UnknownKinds: unknown}, err
	}
	b, err := newBuild(s, job)
	if err != nil {
		return Result{}, err
	}
	defer b.close()
	staged, err := s.Tx.Stage(b.replacements)
	if err != nil {
		return Result{}, err
	}
	if err := b.replayAll(s, b.loader(staged, s.Tx)); err != nil {
		return Result{}, err
	}
	for _, p := range b.patches {
		if err := p.findCorrections(s, nil); err != nil {
			return Result{}, err
		}
	}
	if err := b.publish(s, staged); err != nil {
		return Result{}, err
	}
	err = b.review(s)
	return b.result, err
}

// replayAll runs the whole pipeline: the cursor ahead, the handlers on this goroutine,
// and the writes behind.
func (b *build) replayAll(s *catalog.Session, load data.Sink) error {
	// Another connection sees the same history, because this one holds the write lock.
	return s.WithReadConn(s.Ctx, func(reader *catalog.Session) error {
		if reader.Head != s.Head {
			const format = "the rebuild's reader is at record %d, and its writer at %d; nothing was changed, so run it again"
			return fmt.Errorf(format, reader.Head, s.Head)
		}
		return pipeline.WriteBehind(b.expectOr(load), func(behind data.Sink) error {
			return spill.InOrder(s.Ctx, behind, func(inOrder data.Sink) error {
				return b.replay.Finish(s.Ctx, reader.History(), s.Head, func(change data.Change) error {
					if b.patched[change.Table] != nil {
						return behind(change) // The diff puts these in order itself.
					}
					return inOrder(change)
				})
			})
		})
	})
}
