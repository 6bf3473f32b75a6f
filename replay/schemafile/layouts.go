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

	source, position, kind, time, timeUnit, data, stream, where, sequence string
	ordered                                                               bool
}

// knownLayouts returns the layouts of the stores that are recognised, for a table that SQL names so.
func knownLayouts(source string, server bool) []layout {
	choose := func(sqlite, postgres string) string {
		if server {
			return postgres
		}
		return sqlite
	}
	// This is the table's schema with a dot, if it needs one.
	schema := source[:strings.LastIndex(source, ".")+1]
	category := choose("substr(stream_name, 1, instr(stream_name || '-', '-') - 1)", "split_part(stream_name, '-', 1)")
	return []layout{
		{
			store: "Emmett", table: "emt_messages", has: strings.Fields("global_position message_type message_data is_archived"),
			position: "global_position", kind: "message_type", time: "created", data: "message_data", stream: "stream_id",
			where: "NOT is_archived",
		},
		{
			store: "Marten", table: "mt_events", has: strings.Fields("seq_id type data stream_id timestamp is_archived"),
			position: "seq_id", kind: "type", time: `"timestamp"`, data: "data", stream: "stream_id",
			where: "NOT coalesce(is_archived, false) AND type <> 'tombstone'", sequence: choose("", schema+"mt_events_sequence"),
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
			where: "a.stream_id = 0", ordered: true,
		},
		{
			store: "spatie/laravel-event-sourcing", has: strings.Fields("id aggregate_uuid event_class event_properties created_at"),
			position: "id", kind: "event_class", time: "created_at", data: "event_properties", stream: "aggregate_uuid",
		},
	}
}

// recognise returns the known layout that a table has, if any.
func recognise(t *backend.Table, server bool) (layout, bool) {
	name := plainTableName(t.Name)
	for _, l := range knownLayouts(t.Name, server) {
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
	find := func(candidates string) string {
		for _, candidate := range strings.Fields(candidates) {
			i := slices.IndexFunc(t.Columns, func(c backend.Column) bool { return lettersOf(c.Name) == candidate })
			if i >= 0 {
				score++
				return backend.Quote(t.Columns[i].Name)
			}
		}
		return ""
	}
	l = layout{
		source:   t.Name,
		position: find("globalposition globalsequence globalseq ordering seq seqid sequence sequencenumber position offset id eventid no"),
		kind:     find("eventtype messagetype kind eventname eventkind type event eventclass topic action name"),
		time:     find("occurredat recordedat createdat created timestamp ts time at happenedat insertedat"),
		data:     find("data payload eventdata body properties state content json"),
		stream:   find("streamid stream streamname aggregateid aggregateuuid entityid persistenceid"),
	}
	if l.position == "" && !server {
		l.position = "rowid"
	}
	if l.kind == "" || l.position == "" {
		return layout{}, 0
	}
	for _, word := range strings.Fields("event message log journal histor") {
		if strings.Contains(strings.ToLower(plainTableName(t.Name)), word) {
			return l, score + 2
		}
	}
	return l, score
}

// lettersOf drops a name's case and separators.
func lettersOf(name string) string {
	return strings.ToLower(strings.NewReplacer("_", "", " ", "", "-", "").Replace(name))
}
