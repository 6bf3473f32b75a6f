package bus

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/refold/refold/replay"
	"github.com/refold/refold/typedtable"
)

// Channel is a channel that has members or messages.
type Channel struct {
	Name     string   `json:"channel"`
	Members  []string `json:"members"`
	Messages int64    `json:"messages"`
	// LastSeq is its latest message, or 0.
	LastSeq int64 `json:"last_seq"`
}

// Channels returns every channel, in order of name.
func (b *Bus) Channels(ctx context.Context) ([]Channel, error) {
	byName := map[string]Channel{}
	err := b.read(ctx, func(s *replay.Snapshot) error {
		for a, err := range channelActivity.Select(s, typedtable.Query{}) {
			if err != nil {
				return err
			}
			byName[a.Channel] = Channel{a.Channel, []string{}, a.Messages, a.LastSeq}
		}
		for m, err := range channelMembers.Select(s, typedtable.Query{}) {
			if err != nil {
				return err
			}
			c := byName[m.Channel]
			c.Name = m.Channel
			c.Members = append(c.Members, m.Agent)
			byName[m.Channel] = c
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b Channel) int { return cmp.Compare(a.Name, b.Name) }), nil
}
