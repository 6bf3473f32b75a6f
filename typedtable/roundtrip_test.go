package typedtable

import (
	"encoding/json"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/refold/refold/internal/data"
)

func store[T any](value T) (text string, back T, err error) {
	_, access, err := planType(reflect.TypeFor[T](), storage{asJSON: true})
	if err != nil {
		return "", back, err
	}
	stored, err := access.get(unsafe.Pointer(&value))
	if err != nil {
		return "", back, err
	}
	if err := access.set(unsafe.Pointer(&back), stored); err != nil {
		panic("it was stored, and cannot be read: " + err.Error())
	}
	return stored.Text, back, nil
}

var equalValues = cmp.Options{cmpopts.EquateEmpty(), cmp.Exporter(func(reflect.Type) bool { return true })}

// roundTrips checks that each value of T is refused or reads back equal, and that some are not refused.
func roundTrips[T any](t *testing.T) {
	t.Helper()
	stored := 0
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.Make[T]().Draw(t, "value")
		text, back, err := store(value)
		if err != nil {
			return
		}
		stored++
		if diff := cmp.Diff(value, back, equalValues); diff != "" {
			t.Fatalf("%s reads back otherwise:\n%s", text, diff)
		}
	})
	if stored == 0 {
		t.Errorf("every %T was refused", *new(T))
	}
}

type (
	Left  struct{ N int8 }
	Right struct{ N, M int8 }
	// level marshals only the values that it has names for.
	level uint8
	// unreadable has no way back.
	unreadable int8
	never      int8
)

func (l level) MarshalText() ([]byte, error) { return []byte(strings.Repeat("*", int(l%4))), nil }
func (l *level) UnmarshalText(text []byte) error {
	*l = level(len(text))
	return nil
}
func (unreadable) MarshalText() ([]byte, error) { return []byte("high"), nil }
func (n never) IsZero() bool                    { return n < 5 }

func TestAValueRoundTripsOrIsRefused(t *testing.T) {
	roundTrips[struct {
		A *string         `json:"a,omitempty"`
		B *[]int8         `json:"b,omitempty"`
		C *map[int8]bool  `json:"c,omitempty"`
		D *struct{}       `json:"d,omitempty"`
		E struct{ F int } `json:"e,omitempty"`
	}](t)
	roundTrips[struct{ P **bool }](t)
	roundTrips[struct {
		Left
		Right
	}](t)
	roundTrips[struct {
		*Left
		N string
	}](t)
	roundTrips[struct {
		A, AB int8
		Ab    int8
		N     int64  `json:"n,string"`
		Z     never  `json:"z,omitzero"`
		U     uint64 `json:"u,omitempty"`
	}](t)
	roundTrips[map[string][2]level](t)
	roundTrips[[]unreadable](t)
	roundTrips[struct {
		F float32
		B [3]byte
		D time.Duration
	}](t)
}

func TestAPointerToAnEmptyValueStaysSet(t *testing.T) {
	type patch struct {
		Nick *string   `json:"nick,omitempty"`
		Tags *[]string `json:"tags,omitempty"`
		Gone *string   `json:"gone,omitempty"`
	}
	text, back, err := store(patch{Nick: new(""), Tags: &[]string{}})
	if err != nil || text != `{"nick":"","tags":[]}` || back.Nick == nil || back.Tags == nil || back.Gone != nil {
		t.Errorf("got %s, %+v, %v", text, back, err)
	}
}

func TestWhatJSONWouldLoseIsRefused(t *testing.T) {
	type stamped struct {
		time.Time
		Note string
	}
	_, _, late := store([]time.Time{time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)})
	_, _, hidden := store([]stamped{{time.Unix(0, 0), "the embedded time's methods hide this"}})
	for says, err := range map[string]error{"the year 10000": late, "$[].Note would not read back equal": hidden} {
		if err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("want an error that says %q; got %v", says, err)
		}
	}
}

// If this fails after an update of the JSON library, every stored row of such a type would
// differ from a replay. Mend the options, not the test.
func TestStoredJSONIsPinned(t *testing.T) {
	type pinned struct {
		Text   string           `json:"text"`
		Floats []float64        `json:"floats"`
		Map    map[string]int   `json:"map"`
		Keys   map[int]bool     `json:"keys"`
		Nil    []int            `json:"nil"`
		NilMap map[string]int   `json:"nil_map"`
		Bytes  []byte           `json:"bytes"`
		Array  [2]byte          `json:"array"`
		Zero   int              `json:"zero,omitempty"`
		Empty  string           `json:"empty,omitempty"`
		Quoted int64            `json:"quoted,string"`
		At     time.Time        `json:"at"`
		Wait   time.Duration    `json:"wait"`
		Big    *big.Int         `json:"big"`
		Addr   netip.Addr       `json:"addr"`
		Raw    json.RawMessage  `json:"raw"`
		Absent *struct{ N int } `json:"absent"`
	}
	text, _, err := store(pinned{
		Text: "<é&\u2028\t\x7f\"😀", Floats: []float64{0.1, 1e21, 1e-7, 100}, Map: map[string]int{"é": 1, "b": 2, "a": 3},
		Keys: map[int]bool{10: true, 9: false}, Bytes: []byte{0xff, 0xfe}, Array: [2]byte{1, 2}, Quoted: 7,
		At: time.Date(2026, 3, 1, 11, 0, 0, 120000999, time.FixedZone("", 3600)), Wait: time.Second,
		Big: big.NewInt(1 << 62), Addr: netip.MustParseAddr("::1"), Raw: json.RawMessage(`{"b": 1.0, "a": "\u0041"}`),
	})
	const want = `{"text":"<é&` + "\u2028" + `\t` + "\x7f" + `\"😀","floats":[0.1,1e+21,1e-7,100],"map":{"a":3,"b":2,"é":1},` +
		`"keys":{"10":true,"9":false},"nil":[],"nil_map":{},"bytes":"//4=","array":"AQI=","zero":0,"quoted":"7",` +
		`"at":"2026-03-01T10:00:00.12Z","wait":1000000000,"big":4611686018427387904,"addr":"::1","raw":{"b":1.0,"a":"A"},"absent":null}`
	if err != nil || text != want {
		t.Errorf("got  %s, %v\nwant %s", text, err, want)
	}
}

func readForeign[T any](text string) (value T, err error) {
	_, access, err := planType(reflect.TypeFor[T](), storage{asJSON: true, foreign: true})
	if err == nil {
		err = access.set(unsafe.Pointer(&value), data.Text(text))
	}
	return value, err
}

func TestAPayloadDecodesAsWithEncodingJSON(t *testing.T) {
	type payload struct {
		Right
		Name   string          `json:"name"`
		Flag   bool            `json:"flag,string"`
		Count  *int64          `json:"count,string"`
		Pair   [2]int          `json:"pair"`
		Digest [2]byte         `json:"digest"`
		Bytes  []byte          `json:"bytes"`
		Any    any             `json:"any"`
		Map    map[int]Left    `json:"map"`
		List   []*Left         `json:"list"`
		At     time.Time       `json:"at"`
		Wait   time.Duration   `json:"wait"`
		Raw    json.RawMessage `json:"raw"`
		Number json.Number     `json:"number"`
		hidden int             //nolint:unused // It must be passed over.
	}
	members := rapid.SampledFrom([]string{
		`"N":1`, `"m":2`, `"name":"a\ud83d"`, "\"name\":\"\xff\"", `"name":null`, `"flag":"true"`, `"count":"7"`, `"count":null`,
		`"pair":[1]`, `"pair":[1,2,3]`, `"digest":[1,2]`, `"bytes":"AQ\nI="`, `"bytes":[1,2]`, `"any":{"a":[1.5,null],"a":2}`,
		`"map":{"1":{"n":3,"x":[]}}`, `"map":{"2":{}}`, `"list":[null, {"N":4}]`, `"at":"2026-03-01T11:00:00.123456789+01:00"`,
		`"wait":5`, `"raw":{ "a" : 1.0 }`, `"number":1e3`, `"number":"12"`, `"hidden":1`, `"x":"\udead"`, `"x":1e999`, `"":{"x":1,"x":2}`,
	})
	rapid.Check(t, func(t *rapid.T) {
		space := rapid.SampledFrom([]string{"", " ", "\r\n\t"}).Draw(t, "space")
		text := space + "{" + strings.Join(rapid.SliceOfN(members, 0, 6).Draw(t, "members"), ","+space) + "}" + space
		var want payload
		if err := json.Unmarshal([]byte(text), &want); err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		got, err := readForeign[payload](text)
		if diff := cmp.Diff(want, got, cmp.AllowUnexported(payload{})); err != nil || diff != "" {
			t.Fatalf("%s: %v\n%s", text, err, diff)
		}
	})
}

func TestAPayloadsNamesNumbersAndTimes(t *testing.T) {
	type event struct {
		ID     string    `json:"id"`
		V      int64     `json:"v"`
		UserID uint8     `json:"userId"`
		At     time.Time `json:"at"`
		Counts []int     `json:"counts"`
		Digest [2]byte   `json:"digest"`
	}
	ten := time.Date(2026, 3, 1, 10, 0, 0, 0, time.UTC)
	for text, want := range map[string]event{
		`{"_id":"row","__v":3,"id_":{}}`:         {},
		`{"_id":"row","id":"a"}`:                 {ID: "a"},
		`{"v":2,"V":900}`:                        {V: 2},
		`{"V":"junk","v":2}`:                     {V: 2},
		`{"user_id":1}`:                          {UserID: 1},
		`{"USERID":2,"user-id":1}`:               {UserID: 2},
		`{"v":2e1,"counts":[20.0,2.0E+1,-0.0]}`:  {V: 20, Counts: []int{20, 20, 0}},
		`{"v":9007199254740993.0}`:               {V: 9007199254740993},
		`{"at":"2026-03-01 10:00:00"}`:           {At: ten},
		`{"at":"2026-03-01 11:00:00 +0100 CET"}`: {At: ten},
		`{"digest":"AQI="}`:                      {Digest: [2]byte{1, 2}},
	} {
		got, err := readForeign[event](text)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", text, err, diff)
		}
	}
	for _, text := range []string{`{"v":2.5}`, `{"v":1e999999999}`, `{"userId":3e2}`, `{"at":1772359200}`, `{"v":1}}`, `{"v":1`, `{"x":[}`, ``} {
		if got, err := readForeign[event](text); err == nil {
			t.Errorf("%s was read as %+v", text, got)
		}
	}
}

func TestAnInlinedStructsMembersMatchAsAnyOthers(t *testing.T) {
	type Meta struct {
		ID string `json:"id"`
	}
	type event struct {
		Meta `json:",inline"`
		Q    int `json:"q"`
	}
	got, err := readForeign[event](`{"id":"real","_id":"mongo","q":20.0}`)
	if want := (event{Meta{"real"}, 20}); err != nil || got != want {
		t.Errorf("got %+v, %v", got, err)
	}
}
