package schemafile

import (
	"fmt"
	"slices"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"
)

// Starlark compares only values of one type, so a decimal would never equal an int. And its * makes
// a value of any size in one step. It has no hook for either, so a file's syntax tree is rewritten to
// call the functions below. No author can spell their names.

var comparisons = []syntax.Token{syntax.EQL, syntax.NEQ, syntax.LT, syntax.LE, syntax.GT, syntax.GE}

var operators = func() starlark.StringDict {
	all := starlark.StringDict{syntax.STAR.String(): builtin("*", makeFactor)}
	for _, op := range comparisons {
		all[op.String()] = builtin(op.String(), func(c call) (starlark.Value, error) { return compare(op, c.args[0], c.args[1]) })
	}
	return all
}()

// replaceOperators turns x < y into <(x, y) == True, and x * y into x * *(y).
func replaceOperators(file *syntax.File) {
	var binaries []*syntax.BinaryExpr
	syntax.Walk(file, func(node syntax.Node) bool {
		switch n := node.(type) {
		case *syntax.BinaryExpr:
			binaries = append(binaries, n)
		case *syntax.AssignStmt:
			if n.Op == syntax.STAR_EQ {
				n.RHS = callOperator(syntax.STAR, n.OpPos, n.RHS)
			}
		}
		return true
	})
	for _, n := range binaries {
		if n.Op == syntax.STAR {
			n.Y = callOperator(n.Op, n.OpPos, n.Y)
		} else if slices.Contains(comparisons, n.Op) {
			n.X = callOperator(n.Op, n.OpPos, n.X, n.Y)
			n.Op = syntax.EQL
			n.Y = &syntax.Ident{NamePos: n.OpPos, Name: "True"}
		}
	}
}

func callOperator(op syntax.Token, at syntax.Position, args ...syntax.Expr) syntax.Expr {
	return &syntax.CallExpr{Fn: &syntax.Ident{NamePos: at, Name: op.String()}, Lparen: at, Args: args, Rparen: at}
}

func compare(op syntax.Token, x, y starlark.Value) (starlark.Value, error) {
	_, xIsDecimal := x.(exact)
	_, yIsDecimal := y.(exact)
	if xIsDecimal != yIsDecimal {
		if x.Type() == "float" || y.Type() == "float" {
			return nil, errMixed
		}
		x, y = intToDecimal(x), intToDecimal(y)
	}
	holds, err := starlark.Compare(op, x, y)
	return starlark.Bool(holds), err
}

// factor is the right side of a multiplication, which it checks for size.
type factor struct{ starlark.Value }

func makeFactor(c call) (starlark.Value, error) { return factor{c.args[0]}, nil }

// Binary multiplies.
func (f factor) Binary(op syntax.Token, left starlark.Value, _ starlark.Side) (starlark.Value, error) {
	if isTooLong(left, f.Value) || isTooLong(f.Value, left) {
		return nil, fmt.Errorf("* would make a value over the limit of %d items", maxLength)
	}
	product, err := starlark.Binary(op, left, f.Value)
	if n, isInt := product.(starlark.Int); isInt {
		if _, small := n.Int64(); !small && n.BigInt().BitLen() > maxIntBits {
			return nil, fmt.Errorf("* made an int over the limit of %d bits", maxIntBits)
		}
	}
	return product, err
}

func isTooLong(sequence, times starlark.Value) bool {
	n, isInt := times.(starlark.Int)
	length := starlark.Len(sequence)
	return isInt && length > 0 && float64(length)*float64(n.Float()) > maxLength
}

// replacedBuiltins are Starlark's own, taught about decimals and limits.
var replacedBuiltins = starlark.StringDict{
	"int":    takingDecimal("int", func(d exact) starlark.Value { return starlark.MakeBigInt(d.number.BigInt()) }),
	"float":  takingDecimal("float", func(d exact) starlark.Value { return starlark.Float(d.number.InexactFloat64()) }),
	"abs":    takingDecimal("abs", func(d exact) starlark.Value { return exact{d.number.Abs()} }),
	"min":    mixingDecimals("min"),
	"max":    mixingDecimals("max"),
	"sorted": mixingDecimals("sorted"),
	"range":  builtin("range", limitedRange),
}

func takingDecimal(name string, of func(exact) starlark.Value) *starlark.Builtin {
	return builtin(name, func(c call) (starlark.Value, error) {
		if len(c.args) == 1 {
			if d, isDecimal := c.args[0].(exact); isDecimal {
				return of(d), nil
			}
		}
		return c.passOn()
	})
}

// mixingDecimals lets a function that compares its arguments, or the items of one list, take ints among decimals.
func mixingDecimals(name string) *starlark.Builtin {
	return builtin(name, func(c call) (starlark.Value, error) {
		c.args = allDecimalIfAny(c.args)
		if len(c.args) == 1 {
			if list, isList := c.args[0].(*starlark.List); isList {
				c.args = starlark.Tuple{allDecimalIfAny(slices.Collect(list.Elements()))}
			}
		}
		return c.passOn()
	})
}

func allDecimalIfAny(values starlark.Tuple) starlark.Tuple {
	if !slices.ContainsFunc(values, func(v starlark.Value) bool { return v.Type() == "decimal" }) {
		return values
	}
	converted := make(starlark.Tuple, len(values))
	for i, v := range values {
		converted[i] = intToDecimal(v)
	}
	return converted
}

func limitedRange(c call) (starlark.Value, error) {
	numbers, err := c.passOn()
	if err == nil && starlark.Len(numbers) > maxLength {
		return nil, fmt.Errorf("range: it is over the limit of %d items", maxLength)
	}
	return numbers, err
}
