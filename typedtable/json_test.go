package typedtable

import (
	"errors"
	"flag"
	"os"
	"reflect"
	"strings"
	"testing"
	"unsafe"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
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
	_, access, err := planJSON(reflect.TypeFor[T]())
	if err != nil {
		t.Fatal(err)
	}
	pieces := rapid.SampledFrom(append(strings.Split(`" \ , : { } [ ] 0 9 - . e N _ é null \u0041 \n "n":1, "x":"y",`, " "), "", " ", "\xff", "\n"))
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.SampledFrom(samples).Draw(t, "sample")
		for range rapid.IntRange(0, 2).Draw(t, "edits") {
			at := rapid.IntRange(0, len(text)).Draw(t, "at")
			text = text[:at] + pieces.Draw(t, "piece") + text[min(len(text), at+rapid.IntRange(0, 1).Draw(t, "cut")):]
		}
		var got, want T
		gotErr, wantErr := access.set(unsafe.Pointer(&got), data.Text(text)), json.Unmarshal([]byte(text), &want, readJSON)
		if errors.Is(wantErr, jsontext.ErrDuplicateName) && gotErr == nil { // A member that is ignored may come twice.
			wantErr = json.Unmarshal([]byte(text), &want, readJSON, jsontext.AllowDuplicateNames(true))
		}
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
	agrees[[]int64](t, `[1,20,0]`, `[9223372036854775807]`)
}
