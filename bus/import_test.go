package bus_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"

	"github.com/refold/refold/bus"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/replay"
)

func zipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	Must(io.WriteString(w, text))
	Must(0, w.Close())
	return out.String()
}

func utf16(text string, order unicode.Endianness, bom unicode.BOMPolicy) string {
	return Must(unicode.UTF16(order, bom).NewEncoder().String(text))
}

func TestImportReadsFilesAsPeopleHaveThem(t *testing.T) {
	clean := string(Must(os.ReadFile("../testdata/sample.jsonl")))
	var objects []map[string]json.RawMessage
	array := "[" + strings.ReplaceAll(strings.TrimSpace(clean), "\n", ",") + "]"
	Check(t, json.Unmarshal([]byte(array), &objects))
	pretty := string(Must(json.MarshalIndent(objects, "", "\t"))) // with its keys sorted
	replaced := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	for name, text := range map[string]string{
		"clean": clean, "gzip": zipped(clean), "BOM": "\ufeff" + clean, "no final newline": strings.TrimSpace(clean),
		"CRLF and blank lines": replaced("\n", "\r\n\r\n"), "array": array, "pretty array": pretty,
		"pretty objects": strings.ReplaceAll(strings.Trim(pretty, "[]"), "\t},\n", "\t}\n"),
		"UTF-16LE":       utf16(clean, unicode.LittleEndian, unicode.UseBOM), "UTF-16BE": utf16(clean, unicode.BigEndian, unicode.IgnoreBOM),
		"marks between records": replaced("\n", "\x1e\u00a0\ufeff\r") + "\x1a", "trailing commas": replaced("\n", ",\n"),
		"several arrays": "[" + replaced("\n", ",]\n[") + "]",
		"zipped UTF-16":  zipped(utf16(clean, unicode.BigEndian, unicode.UseBOM)),
		"nulls":          replaced(`"kind":"join"`, `"kind":"join","text":null,"until":null`, `"mentions":[]`, `"mentions":null`),
		"any case":       replaced(`"claim",`, `"CLAIM",`, `"ack"`, `"Ack"`, `"from":"coder"`, `"from":" Coder"`),
		"times":          replaced("2026-04-07T09:00:00Z", "2026-04-07 11:00:00+02:00", `"2026-04-07T09:40:00.5Z"`, "1775554800.5", `"2026-04-07T09:00:02Z"`, `"1775552402"`, "T09:01:00Z", "t04:01:00-0500"),
		"left out":       replaced(`"seq":5,`, "", `"kind":"message",`, "", `,"expired":["src/parse.go"]`, "", `,"recipients":["coder","tester"],"mentions":["coder"]`, "", `"through":6`, `"through":6.0`),
	} {
		t.Run(name, func(t *testing.T) {
			b := bus.New(SQLite(t).Open(bus.Schema()))
			Equal(t, Must(b.Import(ctx, iotest.OneByteReader(strings.NewReader(text)))), 13)
			Equal(t, string(export(b)), clean)
		})
	}
}

func names(n int) string {
	list := make([]string, n)
	for i := range list {
		list[i] = fmt.Sprint("a", i)
	}
	return string(Must(json.Marshal(list)))
}

func TestImportRefusalsGiveTheLineAndTheField(t *testing.T) {
	const message, claim = `{"from":"a","to":"b","text":"t",`, `{"kind":"claim","from":"a","resources":["r"],`
	long := func(n int) string { return `"` + strings.Repeat("x", n) + `"` }
	b := sample(t, SQLite(t))
	before := export(b)
	for _, c := range [][3]string{
		{message + `"colour":null}`, "colour", "unknown"},
		{`{"kind":"edit","from":"a","target":3}`, "kind", "not one of"},
		{message + `"mentions":[null]}`, "mentions", `found "null" where a string belongs`},
		{message + `"through":1}`, "through", "a message has no such field"},
		{message + `"text":"again"}`, "text", "twice"},
		{`{"from":"a","to":"b"}`, "text", "needs this field"},
		{`{"to":"b","text":""}`, "from", "required"},
		{message + `"kind":"shout"}`, "kind", "not one of"},
		{message + `"type":"rant"}`, "type", "not one of"},
		{message + `"seq":14}`, "seq", "above the head"},
		{message + `"seq":"99"}`, "seq", "whole number"},
		{message + `"seq":0}`, "seq", "starts at 1"},
		{message + `"ts":"2026-03-01 10:00:00"}`, "ts", "no time zone"},
		{message + `"ts":1775552402000}`, "ts", "milliseconds"},
		{message + `"answers":[5]}`, "answers", "no message 5"},
		{message + `"mentions":["c"]}`, "mentions", "not a recipient"},
		{message + `"id":{"a":1}}`, "id", "where a string belongs"},
		{`{"from":"planner","to":"#release","type":"handoff","text":"@coder please fix the parser","key":"task-17"}`, "key", "already used by record 4"},
		{claim + `"operation":"op5"}`, "operation", "already used"},
		{claim + `"expired":["r"]}`, "expired", "held under a lease that has ended"},
		{`{"kind":"claim","from":"a","resources":["src/parse.go"]}`, "resources", "held by tester"},
		{`{"kind":"release","from":"a","resources":["r"]}`, "resources", "nobody holds"},
		{`{"kind":"join","from":"a","to":"b"}`, "to", "a channel starts with #"},
		{`{"from":"a b","to":"b","text":""}`, "from", "use letters"},
		{`{"from":"a","to":"b","text":"\u0000"}`, "text", "NUL"},
		{`{"from":"a","to":"b","text":"` + "\xe9" + `"}`, "text", "UTF-8"},
		{`{"from":"a","to":"b","text":"\ud800x"}`, "text", "surrogate"},
		{`{"from":"a","to":"b","text":"cut`, "text", "cut short"},
		{"seq,kind", "", "JSON object"},
		{`{"from":"a","to":"b","text":` + long(16<<20+1) + "}", "text", "16 MiB"},
		{message + `"recipients":` + names(10_001) + "}", "recipients", "10,000 recipients"},
		{`{"to":"b","text":"","from":` + long(129) + "}", "from", "128 bytes"},
		{message + `"key":` + long(1025) + "}", "key", "1,024 bytes"},
		{message + `"id":` + long(1025) + "}", "id", "1,024 bytes"},
		{claim + `"operation":` + long(1025) + "}", "operation", "1,024 bytes"},
		{`{"kind":"claim","from":"a","resources":[` + long(1025) + "]}", "resources", "1,024 bytes"},
		{`{"kind":"claim","from":"a","resources":` + names(33) + "}", "resources", "32 resources"},
		{message + `"key":` + long(128<<20), "", "128 MiB"},
	} {
		err := Err(b.Import(ctx, strings.NewReader(message+"\r\n\"id\":\"fine\"}\n\n"+c[0])))
		e := As[*bus.ImportError](t, err)
		Equal(t, []any{e.Line, e.Field}, []any{4, c[1]})
		Refused(t, err, "line 4: "+c[1], c[2])
	}
	whole := zipped(message + `"id":"x"}` + "\n")
	Refused(t, Err(b.Import(ctx, strings.NewReader(whole[:len(whole)-4]))), "gzip data is cut short")
	Refused(t, Err(b.Import(ctx, strings.NewReader("["+message+`"id":"x"}`))), "no closing ]")
	Refused(t, Err(b.Import(ctx, strings.NewReader("\xff\xfe{\x00\x00\xd8 \x00"))), "line 1", "bad JSON")
	Equal(t, export(b), before)
}

func TestARecordAtEveryLimit(t *testing.T) {
	t.Parallel()
	name, id := strings.Repeat("é", 64), strings.Repeat("i", 1024)
	resources := strings.ReplaceAll(names(32), `"a`, `"`+strings.Repeat("r", 1022))
	history := fmt.Sprintf(`{"from":%q,"to":%[1]q,"id":%q,"key":%[2]q,"type":"alert","recipients":%s,"text":"%s"}{"kind":"claim","from":%[1]q,"operation":%[2]q,"resources":%[5]s}`,
		name, id, names(10_000), strings.Repeat("t", 16<<20), resources)
	Each(t, func(t *testing.T, db DB) {
		b := bus.New(db.Open(bus.Schema()))
		Equal(t, Must(b.Import(ctx, strings.NewReader(history))), 2)
		Must(b.Store().Rebuild(ctx, replay.RebuildOptions{}))
		Clean(t, b.Store())
		Equal(t, len(All(b.Inbox(ctx, bus.InboxQuery{Agent: "a9999"}))[0].Text), 16<<20)
	})
}

// FuzzImport also checks that whatever is accepted exports to a fixed point.
func FuzzImport(f *testing.F) {
	clean := string(Must(os.ReadFile("../testdata/sample.jsonl")))
	for _, seed := range append(strings.Split(clean, "\n"), clean, zipped(clean), utf16(clean, unicode.LittleEndian, unicode.UseBOM), `[{"from":"İ","to":"b","text":"@b\u009b","ts":-1e9}]`) {
		f.Add([]byte(seed))
	}
	b := Must(bus.Open(ctx, filepath.Join(f.TempDir(), "fuzz.db"), replay.Options{RelaxedSync: true}))
	defer b.Close()
	roundTrip := func(input []byte) (output []byte, err error) {
		_ = b.Store().Write(ctx, func(tx *replay.Tx) error {
			if _, err = b.In(tx).Import(ctx, bytes.NewReader(input)); err == nil {
				output = export(b.In(tx))
			}
			return io.EOF // to roll back
		})
		return output, err
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		first, err := roundTrip(input)
		if err != nil {
			Equal(t, As[*bus.ImportError](t, err).Line > 0, true)
			return
		}
		Equal(t, string(Must(roundTrip(first))), string(first))
	})
}

func TestAReadErrorIsNeverTakenForTheEnd(t *testing.T) {
	b := bus.New(SQLite(t).Open(bus.Schema()))
	const record = `{"from":"a","to":"b","text":"t"}`
	for _, text := range []string{record, zipped(record)} {
		for n := range len(text) + 1 {
			// This reader fails once, and would then go on.
			failing := io.MultiReader(strings.NewReader(text[:n]), &failsOnce{}, strings.NewReader(text[n:]))
			Is(t, Err(b.Import(ctx, failing)), iotest.ErrTimeout)
		}
	}
}

type failsOnce struct{ failed bool }

func (f *failsOnce) Read([]byte) (int, error) {
	if f.failed {
		return 0, io.EOF
	}
	f.failed = true
	return 0, iotest.ErrTimeout
}

func TestAVastListIsRefusedBeforeItsEnd(t *testing.T) {
	b := bus.New(SQLite(t).Open(bus.Schema()))
	const start = `{"from":"a","to":"b","text":"t","recipients":`
	Refused(t, Err(b.Import(ctx, strings.NewReader(start+strings.TrimSuffix(names(250_000), "]")))), "recipients", "10,000")
	Must(b.Import(ctx, strings.NewReader(start+"["+strings.Repeat(`"c",`, 250_000)+`"d"]}`)))
	Equal(t, All(b.Log(ctx, bus.LogQuery{}))[0].Recipients, []string{"c", "d"})
}

func TestAnExportImportsWhateverWasSkipped(t *testing.T) {
	const history = `{"seq":1,"ts":1,"from":"a","to":"b","text":"question"}
{"seq":2,"ts":2,"from":"b","to":"a","text":"answer","answers":[1]}
{"seq":3,"ts":3,"kind":"claim","from":"a","resources":["r"]}
{"seq":4,"ts":4,"kind":"claim","from":"a","resources":["r"],"until":5}
{"seq":5,"ts":6,"kind":"read","from":"b","through":4}
{"seq":6,"ts":6,"kind":"claim","from":"b","resources":["r"]}`
	b := bus.New(SQLite(t).Open(bus.Schema()))
	Must(b.Import(ctx, strings.NewReader(history)))
	Must(b.Store().Rebuild(ctx, replay.RebuildOptions{Skip: []int64{1, 4}}))
	again := bus.New(SQLite(t).Open(bus.Schema()))
	Equal(t, Must(again.Import(ctx, bytes.NewReader(export(b)))), 4)
	Equal(t, string(export(again)), string(export(b)))
	Refused(t, Err(again.Import(ctx, strings.NewReader(`{"from":"a","to":"b","text":"","answers":[1]}`))), "no message 1")
}
