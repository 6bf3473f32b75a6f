package bus

import (
	"context"
	"errors"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/replay"
)

// redacted is the text of a message that has been redacted.
const redacted = "[redacted]"

// Redaction is a message whose text must go.
type Redaction struct {
	Seq int64
	// Reason and Accept are as in [replay.EraseOptions].
	Reason string
	Accept []string
}

// Redact replaces a message's text with "[redacted]", as [replay.Store.Erase] does. The message keeps
// its place, its audience and its answers.
func (b *Bus) Redact(ctx context.Context, r Redaction) (replay.EraseReport, error) {
	if b.tx != nil {
		return replay.EraseReport{}, errors.New("a redaction is a transaction of its own; call Redact outside the write")
	}
	if err := checkText("reason", r.Reason, maxID, "1,024 bytes for a reason"); err != nil {
		return replay.EraseReport{}, err
	}
	parts := map[int64][]capability.Part{r.Seq: {content.With(Content{Body: redacted})}}
	report, err := b.store.Erase(ctx, replay.EraseOptions{Parts: parts, Reason: r.Reason, Accept: r.Accept})
	if errors.Is(err, replay.ErrNoSuchPart) {
		return report, invalid("seq", "there is no message %d", r.Seq)
	}
	return report, err
}
