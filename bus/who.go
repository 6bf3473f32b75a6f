package bus

import (
	"context"
	"time"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/replay"
	"github.com/refold/refold/typedtable"
)

// Agent is someone who has appended a record.
type Agent struct {
	Name string `json:"agent"`
	// LastSeq and LastActive are of its latest record.
	LastSeq    int64     `json:"last_seq"`
	LastActive time.Time `json:"last_active"`
	// Holds is its live leases, in order of resource.
	Holds []Holder `json:"holds"`
}

// Who returns every agent, in order of name. Its cost does not grow with history.
func (b *Bus) Who(ctx context.Context) (agents []Agent, err error) {
	err = b.read(ctx, func(s *replay.Snapshot) error {
		holders, err := liveHolders(s, nil)
		if err != nil {
			return err
		}
		holds := map[string][]Holder{}
		for _, h := range holders {
			holds[h.Agent] = append(holds[h.Agent], h)
		}
		for name := ""; ; {
			name, err = nextAuthor(s, name)
			if name == "" {
				return err
			}
			latest := capability.Query{Where: []capability.Match{authored.Where(typedtable.Eq("sender", name))}, Descending: true, Limit: 1}
			for r, err := range s.Records(latest) {
				if err != nil {
					return err
				}
				agents = append(agents, Agent{Name: name, LastSeq: r.Seq, LastActive: r.At, Holds: append([]Holder{}, holds[name]...)})
			}
		}
	})
	return agents, err
}

// nextAuthor returns the next name in the index of authors, or "" after the last.
func nextAuthor(s *replay.Snapshot, after string) (string, error) {
	next := typedtable.Query{Where: []typedtable.Filter{typedtable.Gt("sender", after)}, OrderBy: []string{"sender"}, Limit: 1}
	for a, err := range authorships.Select(s, next) {
		return a.Sender, err
	}
	return "", nil
}
