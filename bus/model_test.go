package bus_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/refold/refold/bus"
)

// model is the bus in plain maps. It shares no code with the real one.
type model struct {
	tables  map[string]map[string]string // table, key, row
	holders map[string]bus.Record
	counts  map[string]int
	marks   map[string]int64
	origins map[string]int64 // the record that last wrote or removed a table's key
}

func newModel() *model {
	return &model{map[string]map[string]string{}, map[string]bus.Record{}, map[string]int{}, map[string]int64{}, map[string]int64{}}
}

func bars(cells ...any) string {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = fmt.Sprint(cell)
	}
	return strings.Join(texts, "|")
}

func (m *model) members(channel string) (agents []string) {
	for key := range m.tables["channel_members"] {
		if agent, found := strings.CutPrefix(key, channel+"|"); found {
			agents = append(agents, agent)
		}
	}
	slices.Sort(agents)
	return agents
}

// allows reports whether the rules let a claim or a release through.
func (m *model) allows(r bus.Record) bool {
	for _, resource := range r.Resources {
		h, held := m.holders[resource]
		live := held && (h.Until.IsZero() || h.Until.After(r.At))
		if r.Kind == "claim" && live && h.From != r.From && !r.Force ||
			r.Kind == "release" && (!held || !r.Force && (h.From != r.From || r.Claim != 0 && r.Claim != h.Seq)) {
			return false
		}
	}
	return true
}

func (m *model) apply(r bus.Record) {
	put := func(table string, keys int, cells ...any) {
		if m.tables[table] == nil {
			m.tables[table] = map[string]string{}
		}
		m.tables[table][bars(cells[:keys]...)], m.origins[table+" "+bars(cells[:keys]...)] = bars(cells...), r.Seq
	}
	drop := func(table string, key ...any) {
		if m.tables[table][bars(key...)] != "" {
			delete(m.tables[table], bars(key...))
			m.origins[table+" "+bars(key...)] = r.Seq
		}
	}
	switch r.Kind {
	case "join":
		if !slices.Contains(m.members(r.To), r.From) {
			put("channel_members", 2, r.To, r.From, r.Seq)
		}
	case "leave":
		drop("channel_members", r.To, r.From)
	case "read":
		m.marks[r.From] = max(m.marks[r.From], r.Through)
		put("read_cursors", 1, r.From, m.marks[r.From])
	case "claim":
		var until any
		if !r.Until.IsZero() {
			until = r.Until.Sub(time.Unix(0, 0)).Microseconds()
		}
		for _, resource := range r.Resources {
			m.holders[resource] = r
			put("held_resources", 1, resource, r.Seq, r.From, until)
		}
		put("claim_operations", 1, r.Operation, r.Seq)
	case "release":
		for _, resource := range r.Resources {
			delete(m.holders, resource)
			drop("held_resources", resource)
		}
	case "message":
		audience := []string{r.To}
		if r.To[0] == '#' {
			audience = slices.DeleteFunc(m.members(r.To), func(a string) bool { return a == r.From })
			m.counts[r.To]++
			put("channel_activity", 1, r.To, m.counts[r.To], r.Seq)
		}
		put("sent_source", 2, r.From, r.Seq)
		put("message_identity", 1, r.Seq, r.ID, r.From)
		if r.Key != "" {
			put("publication_keys", 2, r.From, r.Key, r.Seq)
		}
		for _, original := range r.Answers {
			put("answered_source", 2, original, r.Seq)
			drop("awaiting_answer", r.From, original)
		}
		for _, agent := range audience {
			put("received_source", 2, agent, r.Seq)
			if r.Type != bus.Info && r.Type != bus.Ack && (agent == r.To || r.Text == "@"+agent) {
				put("awaiting_answer", 2, agent, r.Seq)
			}
		}
	}
}

func (m *model) dump(like map[string][]string) map[string][]string {
	tables := map[string][]string{}
	for name := range like {
		tables[name] = slices.Sorted(maps.Values(m.tables[name]))
	}
	return tables
}
