package rebuild

import (
	"context"
	"slices"
	"strings"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/spill"
	"github.com/refold/refold/replay/internal/catalog"
	"github.com/refold/refold/replay/internal/diff"
)

// tail keeps a corrector true while writers go on.
//
// A corrector compares the expected rows as of one moment with the stored rows as of a later
// one, and both sides move on from there. The replay folds more records. Writers change
// the live table, and if they are another build, at keys that the replay never touches.
// So the tail follows every key that either side touches, and at the switch corrects each
// from what the live table then holds to what the replay then wants.
type tail struct {
	corrector *corrector
	changes   *trailReader
	keys      map[string]*followedKey
}

// followedKey is a key that has been touched. Its rows are packed, and empty for none.
type followedKey struct {
	// base is the expected row before the tail began. Until the diff says otherwise, that
	// is what the live table held then.
	base string
	live string
	// folded is the row that the replay has made since, if hasFolded.
	folded string
	origin data.Origin

	hasFolded bool
	inserted  bool // the replay's first change to the key was an insert
	diffed    bool // base came from the diff
	trailed   bool // live came from the trail
}

// someRow stands for a row whose values are not known. No packed row equals it.
const someRow = "\xff"

func newTail(p *corrector) *tail {
	return &tail{corrector: p, changes: newTrailReader(p.shape), keys: map[string]*followedKey{}}
}

// fold takes what the replay drains for the table. It is a data.Sink.
func (t *tail) fold(change data.Change) error {
	for i := range change.Rows.Len() {
		row := strings.Clone(change.Rows.Row(i))
		key := row[:len(change.Rows.Key(i))]
		k := t.keys[key]
		if k == nil {
			k = &followedKey{}
			if change.Op != data.Insert {
				k.live = someRow
			}
			t.keys[key] = k
		}
		if change.Op == data.Insert && k.folded != "" {
			return change.Duplicate(i)
		}
		if !k.hasFolded {
			k.hasFolded = true
			k.inserted = change.Op == data.Insert
		}
		if change.Op == data.Delete {
			row = ""
		}
		k.folded = row
		k.origin = change.Rows.Origin(i)
	}
	t.corrector.result.Rows += change.RowsGained()
	return nil
}

// diff finds the corrector's corrections.
func (t *tail) diff(s *catalog.Session) error {
	if err := t.changes.skipNew(s.Tx); err != nil {
		return err
	}
	if err := t.corrector.sumAndRead(s.Tx); err != nil {
		return err
	}
	return t.corrector.findCorrections(s.Ctx, func(key string, d diff.Difference) bool {
		k := t.keys[key]
		if k != nil {
			k.base = string(data.PackAll(nil, d.Expected))
			k.live = string(data.PackAll(nil, d.Stored))
			k.diffed = true
		}
		return k != nil
	})
}

// readTrail follows the changes that writers have made since the last call.
func (t *tail) readTrail(db backend.Querier) error { return t.changes.readNew(db, t.follow) }

func (t *tail) follow(entry backend.TrailEntry) {
	key := data.Leading(entry.Row, t.corrector.shape.Keys)
	k := t.keys[key]
	if k == nil {
		k = &followedKey{}
		t.keys[key] = k
	}
	k.live = entry.Row
	if entry.Event == backend.RowRemoved {
		k.live = ""
	}
	if entry.Event != backend.RowWritten && !k.trailed && !k.diffed {
		k.base = entry.Row
	}
	k.trailed = true
}

// reconcile rewrites the corrector's corrections for the table as it is now. The caller holds
// the write lock, and has brought both sides up to date.
func (t *tail) reconcile(ctx context.Context) error {
	for op := range t.corrector.corrections {
		if err := t.takeFollowed(ctx, data.Op(op)); err != nil {
			return err
		}
	}
	var wrong []string
	for key, k := range t.keys {
		if k.inserted && k.base != "" {
			return &data.DuplicateError{Table: t.corrector.shape, Key: key, Origin: k.origin}
		}
		if k.wanted() != k.live {
			wrong = append(wrong, key)
		}
	}
	slices.Sort(wrong)
	for _, key := range wrong {
		k := t.keys[key]
		op, row := data.Upsert, k.wanted()
		if k.live == "" {
			op = data.Insert
		} else if row == "" {
			op, row = data.Delete, key
		}
		if err := t.corrector.corrections[op].AddRow(op, row, len(key), k.origin); err != nil {
			return err
		}
	}
	return nil
}

func (k *followedKey) wanted() string {
	if k.hasFolded {
		return k.folded
	}
	return k.base
}

// takeFollowed takes out of some corrections the keys that were touched after the diff.
func (t *tail) takeFollowed(ctx context.Context, op data.Op) error {
	found := t.corrector.corrections[op]
	defer found.Close()
	t.corrector.corrections[op] = spill.New(t.corrector.shape)
	return found.Drain(ctx, op, func(correction spill.Entry) bool {
		k := t.keys[string(correction.Key)]
		if k == nil {
			return true
		}
		k.base = string(correction.Row)
		if op == data.Delete {
			k.base = ""
		}
		if !k.trailed {
			k.live = someRow
			if op == data.Insert {
				k.live = ""
			}
		}
		return false
	}, t.corrector.corrections[op].Add)
}
