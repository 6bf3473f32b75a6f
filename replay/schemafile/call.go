package schemafile

import (
	"fmt"

	"go.starlark.net/starlark"
)

// call is a call of one of the functions that this package gives a file.
type call struct {
	thread *starlark.Thread
	name   string
	args   starlark.Tuple
	kwargs []starlark.Tuple
}

func builtin(name string, run func(call) (starlark.Value, error)) *starlark.Builtin {
	return starlark.NewBuiltin(name, func(t *starlark.Thread, _ *starlark.Builtin, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
		return run(call{thread: t, name: name, args: args, kwargs: kwargs})
	})
}

// passOn gives the call to Starlark's own function of that name.
func (c call) passOn() (starlark.Value, error) {
	return starlark.Call(c.thread, starlark.Universe[c.name], c.args, c.kwargs)
}

// place returns the file and the line that made the call.
func (c call) place() string { return c.thread.CallFrame(1).Pos.String() }

func (c call) errorf(format string, args ...any) error {
	return fmt.Errorf(c.name+": "+format, args...)
}

// listOf returns the items of a list or a tuple, which must all be of one type. A nil one has none.
func listOf[T starlark.Value](c call, argument, itemType string, list starlark.Value) ([]T, error) {
	if list == nil {
		return nil, nil
	}
	items, isList := list.(starlark.Indexable)
	if !isList || list.Type() == "string" {
		return nil, c.errorf("%s must be a list, and is a %s", argument, list.Type())
	}
	typed := make([]T, items.Len())
	for i := range typed {
		var ok bool
		typed[i], ok = items.Index(i).(T)
		if !ok {
			return nil, c.errorf("%s must hold only %ss, and has a %s", argument, itemType, items.Index(i).Type())
		}
	}
	return typed, nil
}

// named is an entry of a dict whose keys are strings.
type named[T starlark.Value] struct {
	name  string
	value T
}

// entriesOf is listOf for a dict.
func entriesOf[T starlark.Value](c call, argument, valueType string, dict *starlark.Dict) ([]named[T], error) {
	if dict == nil {
		return nil, nil
	}
	var entries []named[T]
	for key, value := range dict.Entries() {
		name, isString := key.(starlark.String)
		typed, ok := value.(T)
		if !isString || !ok {
			return nil, c.errorf("%s must map strings to %ss, and has %s: %s", argument, valueType, key, value.Type())
		}
		entries = append(entries, named[T]{string(name), typed})
	}
	return entries, nil
}
