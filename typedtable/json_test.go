package typedtable

import (
	"flag"
	"os"
	"reflect"
	"strings"
	"testing"
	"unsafe"

	"github.com/go-json-experiment/json"
	"pgregory.net/rapid"

	"github.com/refold/refold/internal/data"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "5000")
	os.Exit(m.Run())
}

// agrees checks the direct reader of T against the library, on mangled samples.
func agrees[T any](t *testing.T, samples ...string) {
	t.Helper()
	for _, foreign := range []bool{false, true} {
		library := libraryAccessor(reflect.TypeFor[T](), foreign)
		agreeOn[T](t, withDirectPaths(reflect.TypeFor[T](), library), library, samples)
	}
}

func agreeOn[T any](t *testing.T, direct, library accessor, samples []string) {
	t.Helper()
	pieces := rapid.SampledFrom(append(strings.Split(`" \ , : { } [ ] 0 9 - . e N _ é null \u0041 \n "n":1, "x":"y",`, " "), "", " ", "\xff", "\n"))
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.SampledFrom(samples).Draw(t, "sample")
		for range rapid.IntRange(0, 2).Draw(t, "edits") {
			at := rapid.IntRange(0, len(text)).Draw(t, "at")
			text = text[:at] + pieces.Draw(t, "piece") + text[min(len(text), at+rapid.IntRange(0, 1).Draw(t, "cut")):]
		}
		var got, want T
		gotErr, wantErr := direct.set(unsafe.Pointer(&got), data.Text(text)), library.set(unsafe.Pointer(&want), data.Text(text))
		if (gotErr == nil) != (wantErr == nil) || gotErr == nil && !reflect.DeepEqual(got, want) {
			t.Fatalf("%q: got %v, %v; want %v, %v", text, got, gotErr, want, wantErr)
		}
	})
}

func TestDirectJSONAgreesWithTheLibrary(t *testing.T) {
	type payload struct {
		N     int8 `json:"n"`
		Inner struct {
			Name string `json:"first_name,omitempty"`
		} `json:"in"`
	}
	if planObject(reflect.TypeFor[payload]()) == nil {
		t.Fatal("the payload should be read directly")
	}
	agrees[payload](t, `{"n":12,"in":{"x":"a\"é","first_name":"b"},"y":0}`, `{"in":{"firstName":"b"},"n":1}`)
	agrees[[]string](t, `["a","b,é"]`, `[]`)
	agrees[payload](t, `{"x":1,"x":2,"n":3}`, `{"n":1,"n":2}`)
	agrees[[]int64](t, `[1,20,0]`, `[9223372036854775807]`)
}

// writesAsTheLibraryDoes checks the direct writer of a list.
func writesAsTheLibraryDoes[T any](t *testing.T, items *rapid.Generator[T]) {
	t.Helper()
	_, access, err := planJSON(reflect.TypeFor[[]T](), false)
	if err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		list := rapid.SliceOfN(items, 0, 3).Draw(t, "list")
		got, gotErr := access.get(unsafe.Pointer(&list))
		want, wantErr := json.Marshal(list, writeJSON)
		if (gotErr == nil) != (wantErr == nil) || gotErr == nil && got.Text != string(want) {
			t.Fatalf("%#v: got %s, %v; want %s, %v", list, got.Text, gotErr, want, wantErr)
		}
	})
}

func TestDirectListsAreWrittenAsTheLibraryWritesThem(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"a", "é", `"`, `\`, "\n", "\x7f", "<", "&", "\u2028", "\ufffd", "\xff", "\xc3", "😀"})
	writesAsTheLibraryDoes(t, rapid.Map(rapid.SliceOfN(pieces, 0, 3), func(parts []string) string { return strings.Join(parts, "") }))
	writesAsTheLibraryDoes(t, rapid.Int64())
}
