package schemafile

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	starjson "go.starlark.net/lib/json"
	"go.starlark.net/starlark"
)

var (
	someTexts = []string{"", "a", "b", "ab", "é", "\uffff", "😀", `"`, `\`, `\u0000`, "\n", "\x7f", "\u2028", "<&>", ",:]}", strings.Repeat("long", 9)}
	someAtoms = []starlark.Value{
		starlark.None, starlark.True, starlark.False, starlark.MakeInt(0), starlark.MakeInt64(math.MinInt64), starlark.MakeInt(1).Lsh(80),
		starlark.Float(0.1), starlark.Float(-3), starlark.Float(1e21), starlark.Float(5e-324), starlark.Float(math.Copysign(0, -1)),
	}
	// These are for the writer alone. It must refuse them, or write them, as the general encoder does.
	oddAtoms = []starlark.Value{
		starlark.Float(math.NaN()), starlark.Float(math.Inf(1)), starlark.String("\x00"), starlark.String("\xff"), starlark.Bytes("b"),
		starlark.Tuple{starlark.None}, starlark.NewSet(0), starjson.Module.Members["encode"],
	}
)

func randomDocument(random *rand.Rand, atoms []starlark.Value, depth int) starlark.Value {
	text := func() starlark.Value { return starlark.String(someTexts[random.IntN(len(someTexts))]) }
	switch shape := random.IntN(6); {
	case shape < 2 && depth > 0:
		dict := new(starlark.Dict)
		for range random.IntN(5) {
			_ = dict.SetKey(text(), randomDocument(random, atoms, depth-1))
		}
		return dict
	case shape == 2 && depth > 0:
		items := make([]starlark.Value, random.IntN(4))
		for i := range items {
			items[i] = randomDocument(random, atoms, depth-1)
		}
		return starlark.NewList(items)
	case shape == 3:
		return text()
	}
	return atoms[random.IntN(len(atoms))]
}

func TestTheWriterGivesWhatTheGeneralEncoderGives(t *testing.T) {
	random, thread := rand.New(rand.NewPCG(1, 2)), new(starlark.Thread)
	var writer jsonWriter
	price, _ := parseDecimal("10.50")
	atoms := append(append([]starlark.Value{price}, someAtoms...), oddAtoms...)
	for range 20_000 {
		document := randomDocument(random, atoms, 3)
		got, err := writer.encode(thread, document)
		want, wantErr := encodeAnyJSON(thread, document)
		if fmt.Sprint(err) != fmt.Sprint(wantErr) || err == nil && got != want {
			t.Fatalf("%s gives %s (%v), and should give %s (%v)", document, got.Text, err, want.Text, wantErr)
		}
	}
}

func TestTheReaderGivesBackWhatWasWritten(t *testing.T) {
	random, thread := rand.New(rand.NewPCG(1, 2)), new(starlark.Thread)
	var reader jsonReader
	for i := range 20_000 {
		document := randomDocument(random, someAtoms, 3)
		text, _ := toJSON(thread, document)
		if i%2 == 0 {
			indented, _ := starlark.Call(thread, starjson.Module.Members["indent"], starlark.Tuple{starlark.String(text)}, nil)
			text, _ = starlark.AsString(indented)
		}
		got, err := reader.read(text)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		if same, _ := starlark.Equal(got, document); !same {
			t.Fatalf("%s reads as %s", text, got)
		}
		if cut := text[:len(text)-1]; strings.ContainsAny(text[:1], `{["`) {
			if _, err := reader.read(cut); err == nil {
				t.Fatalf("%s passes for JSON", cut)
			}
		}
		reader.recycle()
	}
}
