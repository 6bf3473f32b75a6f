package schemafile

import (
	"cmp"
	"slices"
	"strings"

	"github.com/refold/refold/internal/backend"
)

// layout is how some event store keeps its log. Its texts are the arguments of log(...).
type layout struct {
	store string
	// table and has are the name and the columns that give it away.
	table string
	has   []string

	source, position, kind, time, timeUnit, data, stream, sequence string
	ordered                                                        bool
	filters                                                        []filter
	// tenant is the column by which a store may number its records apart, each with a sequence of its own.
	tenant string
	// positions has the columns that a guess could take as the position, the likeliest first.
	positions []string
	note      string
}

// filter is one condition of a log's where, and the rows that it leaves out.
type filter struct{ condition, leavesOut string }

func (l *layout) where() string {
	var conditions []string
	for _, f := range l.filters {
		conditions = append(conditions, f.condition)
	}
	return strings.Join(conditions, " AND ")
}

// knownLayouts returns the layouts of the stores that are recognised, as they would be in a table.
func knownLayouts(t *backend.Table, server bool) []layout {
	source := t.Name
	choose := func(sqlite, postgres string) string {
		if server {
			return postgres
		}
		return sqlite
	}
	// This is the table's schema with a dot, if it needs one.
	schema := source[:strings.LastIndex(source, ".")+1]
	category := choose("substr(stream_name, 1, instr(stream_name || '-', '-') - 1)", "split_part(stream_name, '-', 1)")
	martens := []filter{{"NOT coalesce(is_archived, false)", "events of archived streams"}, {"type <> 'tombstone'", "tombstones of failed appends"}}
	if t.Has([]string{"is_skipped"}) {
		martens = append(martens, filter{"NOT coalesce(is_skipped, false)", "events that Marten has been told to skip"})
	}
	axons := "payload"
	if payload, _ := t.Column("payload"); payload.Type == "oid" { // Hibernate keeps it as a large object.
		axons = "lo_get(payload)"
	}
	return []layout{
		{
			store: "Emmett", table: "emt_messages", has: strings.Fields("global_position message_type message_data is_archived"),
			position: "global_position", kind: "message_type", time: "created", data: "message_data", stream: "stream_id",
			filters: []filter{{"NOT is_archived", "messages of archived streams"}},
		},
		{
			store: "Marten", table: "mt_events", has: strings.Fields("seq_id type data stream_id timestamp is_archived"),
			position: "seq_id", kind: "type", time: `"timestamp"`, data: "data", stream: "stream_id",
			filters: martens, tenant: "tenant_id", sequence: choose("", schema+"mt_events_sequence"),
		},
		{
			store: "Message DB", table: "messages", has: strings.Fields("global_position stream_name type data time"),
			position: "global_position", kind: category + " || '.' || type", time: `"time"`, data: "data", stream: "stream_name",
		},
		{
			store: "Python's eventsourcing", has: strings.Fields("originator_id originator_version topic state" + choose("", " notification_id")),
			position: choose("rowid", "notification_id"), kind: "topic", data: "state", stream: "originator_id",
		},
		{
			store: "hallgren/eventsourcing", table: "events", has: strings.Fields("seq id reason type timestamp data"),
			position: "seq", kind: "type || '.' || reason", time: `"timestamp"`, data: "data", stream: "id",
		},
		{
			store: "Commanded", table: "events", has: strings.Fields("event_id event_type data created_at causation_id"),
			source: source + " e JOIN " + schema + "stream_events a ON a.event_id = e.event_id JOIN " + schema +
				"streams s ON s.stream_id = a.original_stream_id",
			position: "a.stream_version", kind: "e.event_type", time: "e.created_at", data: "e.data", stream: "s.stream_uuid",
			filters: []filter{{"a.stream_id = 0", "links of the same events to other streams than $all"}}, ordered: true,
		},
		{
			store: "spatie/laravel-event-sourcing", has: strings.Fields("id aggregate_uuid event_class event_properties created_at"),
			position: "id", kind: "event_class", time: "created_at", data: "event_properties", stream: "aggregate_uuid",
		},
		{
			store: "Axon", has: strings.Fields("global_index payload_type payload time_stamp aggregate_identifier"),
			position: "global_index", kind: "payload_type", time: "time_stamp", data: axons, stream: "aggregate_identifier",
		},
		{
			store: "Axon over JDBC", has: strings.Fields("globalIndex payloadType payload timeStamp aggregateIdentifier"),
			position: "globalIndex", kind: "payloadType", time: choose("timeStamp", `"timestamp"`), data: axons, stream: "aggregateIdentifier",
		},
		{
			store: "Axon 5", has: strings.Fields("global_index type payload timestamp aggregate_identifier aggregate_sequence_number"),
			position: "global_index", kind: "type", time: `"timestamp"`, data: axons, stream: "aggregate_identifier",
		},
		{
			store: "LiveStore", table: "eventlog", has: strings.Fields("seqNumGlobal seqNumClient name argsJson"),
			position: "seqNumGlobal * 1000000 + seqNumClient", kind: "name", data: "argsJson",
			note: "Its position is two numbers, made into one. Its tables are in a second database, which an audit takes as --tables.",
		},
	}
}

// recognise returns the known layout that a table has, if any.
func recognise(t *backend.Table, server bool) (layout, bool) {
	name := plainTableName(t.Name)
	for _, l := range knownLayouts(t, server) {
		if (l.table == "" || l.table == name) && t.Has(l.has) && !strings.Contains(name, "snapshot") {
			l.source = cmp.Or(l.source, t.Name)
			return l, true
		}
	}
	return layout{}, false
}

func plainTableName(source string) string {
	return strings.Trim(source[strings.LastIndex(source, ".")+1:], `"`)
}

// guess returns a layout that a table may have, from the names of its columns, and how likely it is
// that the table is a log at all. That is 0 if no column could be a kind.
func guess(t *backend.Table, server bool) (l layout, score int) {
	findAll := func(candidates string) (columns []string) {
		for _, candidate := range strings.Fields(candidates) {
			if i := slices.IndexFunc(t.Columns, func(c backend.Column) bool { return lettersOf(c.Name) == candidate }); i >= 0 {
				columns = append(columns, backend.Quote(t.Columns[i].Name))
			}
		}
		score += min(len(columns), 1)
		return columns
	}
	find := func(candidates string) string { return cmp.Or(findAll(candidates)...) }
	l = layout{
		source:    t.Name,
		positions: findAll("globalposition globalsequence globalseq globalindex ordering seq seqid sequence position pos offset id eventid sequencenumber no"),
		kind:      find("eventtype messagetype payloadtype kind eventname eventkind type event eventclass topic action name"),
		time:      find("occurredat recordedat createdat created timestamp ts time at happenedat insertedat"),
		data:      find("data payload eventdata body properties state content json"),
		stream:    find("streamid stream streamname aggregateid aggregateuuid aggregateidentifier entityid persistenceid"),
	}
	if !server {
		l.positions = append(l.positions, "rowid")
	}
	isNamedWith := func(words string) bool {
		return slices.ContainsFunc(strings.Fields(words), func(word string) bool { return strings.Contains(strings.ToLower(plainTableName(t.Name)), word) })
	}
	switch {
	case l.kind == "":
		return l, 0
	case isOwnHeader(t.Name, l):
		return l, score + 10
	case isNamedWith("snapshot outbox inbox dead checkpoint migration"):
		return l, 1
	case isNamedWith("event message log journal histor"):
		return l, score + 2
	}
	return l, score
}

// isOwnHeader reports whether a table looks like the header of a history that refold writes.
func isOwnHeader(table string, l layout) bool {
	return strings.HasSuffix(plainTableName(table), "_row") && l.kind == `"kind"` && l.time == `"at"`
}

// lettersOf drops a name's case and separators.
func lettersOf(name string) string {
	return strings.ToLower(strings.NewReplacer("_", "", " ", "", "-", "").Replace(name))
}
