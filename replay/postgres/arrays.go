package postgres

import (
	"encoding/hex"
	"strconv"
	"strings"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// unnest renders packed rows as a table, for a FROM clause. Each column is one parameter, so the
// statement is the same however many rows there are. It is text, which works in each of pgx's modes.
func unnest(columns []data.Column, rows []string, args *backend.Args) string {
	arrays := make([][]byte, len(columns))
	separator := byte('{')
	for _, row := range rows {
		for i := range columns {
			var v data.Value
			v, row = data.Unpack(row)
			arrays[i] = appendElement(append(arrays[i], separator), columns[i].Parameter(v))
		}
		separator = ','
	}
	casts := make([]string, len(columns))
	for i, array := range arrays {
		casts[i] = args.Add(data.Text(string(append(array, '}')))) + "::text::" + typeName(columns[i].Type) + "[]"
	}
	return "unnest(" + strings.Join(casts, ", ") + ")"
}

var elementEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// appendElement appends a value as an array's text has it.
func appendElement(out []byte, v data.Value) []byte {
	switch v.Class {
	case data.ClassNull:
		return append(out, "NULL"...)
	case data.ClassInt:
		return strconv.AppendInt(out, v.Int, 10)
	case data.ClassReal:
		return append(out, v.String()...)
	case data.ClassTimestamp:
		out = append(append(out, '"'), formatTimestamp(v.Int)...)
	case data.ClassBlob:
		out = hex.AppendEncode(append(out, `"\\x`...), []byte(v.Text))
	default:
		out = append(append(out, '"'), elementEscapes.Replace(v.Text)...)
	}
	return append(out, '"')
}
