package schemafile

import (
	"maps"
	"strings"

	starjson "go.starlark.net/lib/json"
	"go.starlark.net/starlark"
	"go.starlark.net/starlarkstruct"
)

// jsonModule is Starlark's own, with two faults put right.
var jsonModule = func() *starlarkstruct.Module {
	members := maps.Clone(starjson.Module.Members)
	members["decode"] = builtin("json.decode", decodeJSON)
	for _, name := range []string{"encode", "encode_indent"} {
		members[name] = builtin("json."+name, func(c call) (starlark.Value, error) { return encodeWith(name, c) })
	}
	return &starlarkstruct.Module{Name: "json", Members: members}
}()

// decodeJSON is Starlark's own, which has no limit on depth, after a check of that.
func decodeJSON(c call) (starlark.Value, error) {
	const maxDepth = 10_000
	var text string
	var otherwise starlark.Value
	if err := starlark.UnpackArgs(c.name, c.args, c.kwargs, "x", &text, "default?", &otherwise); err != nil {
		return nil, err
	}
	switch {
	case depthOf(text) <= maxDepth:
		return starlark.Call(c.thread, starjson.Module.Members["decode"], c.args, c.kwargs)
	case otherwise != nil:
		return otherwise, nil
	}
	return nil, c.errorf("it is nested over the limit of %d deep", maxDepth)
}

func depthOf(json string) (deepest int) {
	depth, inString := 0, false
	for i := 0; i < len(json); i++ {
		switch b := json[i]; {
		case inString && b == '\\':
			i++
		case b == '"':
			inString = !inString
		case !inString && (b == '[' || b == '{'):
			depth++
			deepest = max(deepest, depth)
		case !inString && (b == ']' || b == '}'):
			depth--
		}
	}
	return deepest
}

// Starlark's encoder writes U+007F as Go would, which is not JSON.
var mendEscapes = strings.NewReplacer(`\\`, `\\`, `\x7f`, `\u007f`)

func toJSON(thread *starlark.Thread, value starlark.Value) (string, error) {
	encoded, err := starlark.Call(thread, starjson.Module.Members["encode"], starlark.Tuple{value}, nil)
	text, _ := starlark.AsString(encoded)
	if strings.Contains(text, `\x7f`) {
		text = mendEscapes.Replace(text)
	}
	return text, err
}

// encodeWith is json.encode, or json.encode_indent.
func encodeWith(name string, c call) (starlark.Value, error) {
	if len(c.args) != 1 || name == "encode" && len(c.kwargs) > 0 {
		return nil, c.errorf("it takes one value")
	}
	text, err := toJSON(c.thread, c.args[0])
	if name == "encode" || err != nil {
		return starlark.String(text), err
	}
	return starlark.Call(c.thread, starjson.Module.Members["indent"], starlark.Tuple{starlark.String(text)}, c.kwargs)
}
