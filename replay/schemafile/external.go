package schemafile

import (
	"math/big"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/document"
	"github.com/refold/refold/internal/form"
	"github.com/refold/refold/internal/table"
)

// externalArguments is those of a table's arguments that only an external one takes.
type externalArguments struct {
	through, where, expect string
	ignore                 starlark.Value
	tolerance, forms       *starlark.Dict
}

// firstGiven names one that was given, or is "".
func (a externalArguments) firstGiven() string {
	given := []bool{a.through != "", a.where != "", a.ignore != nil, a.tolerance != nil, a.forms != nil, a.expect != "", true}
	return []string{"through", "where", "ignore", "tolerance", "forms", "expect", ""}[slices.Index(given, true)]
}

func (a externalArguments) declare(c call, shape *data.Shape) (_ *table.External, err error) {
	external := &table.External{Through: a.through, Where: strings.TrimSpace(a.where), Expect: a.expect}
	external.Supplier = table.Copy // A projection may yet claim it.
	if a.expect != "" {
		external.Supplier = table.Query
	}
	external.Leniency.Ignored, err = a.readIgnored(c, shape)
	if err != nil {
		return nil, err
	}
	external.Leniency.Tolerances, err = a.readTolerances(c, shape)
	if err != nil {
		return nil, err
	}
	external.Forms, err = a.readForms(c, shape)
	return external, err
}

// readPath returns a path, and its column if that is declared.
func readPath(c call, argument, text string, shape *data.Shape) (document.Path, *data.Column, error) {
	path, err := document.ParsePath(text)
	if err != nil {
		return nil, nil, c.errorf("%s: %w", argument, err)
	}
	place := slices.IndexFunc(shape.Names(), func(name string) bool { return strings.EqualFold(name, path[0]) })
	switch {
	case place < 0 && argument == "ignore": // A comparison checks that the real table has it.
		return path, nil, nil
	case place < 0:
		return nil, nil, c.errorf("%s names %s, which is not a declared column; the table has %s", argument, path[0], strings.Join(shape.Names(), ", "))
	case place < shape.Keys:
		return nil, nil, c.errorf("%s names %s, which is in the key and so must be compared exactly", argument, path[0])
	case len(path) > 1 && shape.Columns[place].Type != data.TypeJSONB:
		return nil, nil, c.errorf("%s has the path %s, and %s is not declared as json", argument, text, path[0])
	}
	return path, &shape.Columns[place], nil
}

func (a externalArguments) readIgnored(c call, shape *data.Shape) ([]document.Path, error) {
	if text, isString := a.ignore.(starlark.String); isString {
		a.ignore = starlark.Tuple{text}
	}
	texts, err := listOf[starlark.String](c, "ignore", "string", a.ignore)
	var paths []document.Path
	for _, text := range texts {
		path, column, err := readPath(c, "ignore", string(text), shape)
		if err != nil {
			return nil, err
		}
		if column != nil && len(path) == 1 {
			column.Nullable = true // Handlers need not give it a value.
		}
		paths = append(paths, path)
	}
	return paths, err
}

func (a externalArguments) readTolerances(c call, shape *data.Shape) ([]document.Tolerance, error) {
	entries, err := entriesOf[starlark.Value](c, "tolerance", "number", a.tolerance)
	var tolerances []document.Tolerance
	for _, entry := range entries {
		path, column, err := readPath(c, "tolerance", entry.name, shape)
		if err != nil {
			return nil, err
		}
		if !slices.Contains([]data.Type{data.TypeInt, data.TypeReal, data.TypeDecimal, data.TypeJSONB}, column.Type) {
			return nil, c.errorf("tolerance is for numbers, and %s is declared as %s", column.Name, wordFor(column.Type))
		}
		amount, isNumber := new(big.Rat).SetString(entry.value.String())
		if !isNumber || amount.Sign() < 0 {
			return nil, c.errorf("the tolerance of %s is %s, and must be a number that is not negative", entry.name, entry.value)
		}
		tolerances = append(tolerances, document.Tolerance{Path: path, Amount: amount})
	}
	return tolerances, err
}

func (a externalArguments) readForms(c call, shape *data.Shape) (map[string]form.Form, error) {
	entries, err := entriesOf[starlark.String](c, "forms", "string", a.forms)
	forms := map[string]form.Form{}
	for _, entry := range entries {
		place := shape.Index(entry.name)
		if place < 0 {
			return nil, c.errorf("forms names %s, which is not a declared column; the table has %s", entry.name, strings.Join(shape.Names(), ", "))
		}
		stated, err := form.Parse(shape.Columns[place].Type, string(entry.value))
		if err != nil {
			return nil, c.errorf("the form of %s is %s, and %w", entry.name, entry.value, err)
		}
		forms[entry.name] = stated
	}
	return forms, err
}
