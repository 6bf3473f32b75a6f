package postgres

import (
	"encoding/binary"
	"encoding/hex"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/refold/refold/internal/data"
)

// This file converts between the engine's values and the server's.

// typeNames keeps plain JSON as text, so that it is stored and compared byte for byte.
var typeNames = map[data.Type]string{
	data.TypeInt:       "bigint",
	data.TypeTime:      "bigint",
	data.TypeReal:      "double precision",
	data.TypeBool:      "boolean",
	data.TypeText:      "text",
	data.TypeJSON:      "text",
	data.TypeBlob:      "bytea",
	data.TypeDecimal:   "numeric",
	data.TypeUUID:      "uuid",
	data.TypeTimestamp: "timestamp with time zone",
	data.TypeJSONB:     "jsonb",
}

func typeName(of data.Type) string { return typeNames[of] }

// DecimalOrder has nothing to add, since a numeric sorts by its value.
func (t *tx) DecimalOrder(expression string) string { return expression }

func (t *tx) MergesJoins() bool { return true }

// decode converts one value of a result. It reads the commonest types itself, which is quicker.
func decode(types *pgtype.Map, column *pgconn.FieldDescription, raw []byte) (data.Value, error) {
	switch {
	case raw == nil:
		return data.Value{}, nil
	case column.DataTypeOID == pgtype.TextOID:
		return data.Text(string(raw)), nil
	case column.DataTypeOID == pgtype.Int8OID && column.Format == pgx.BinaryFormatCode:
		return data.Int(int64(binary.BigEndian.Uint64(raw))), nil
	}
	known, found := types.TypeForOID(column.DataTypeOID)
	if !found {
		return data.Text(string(raw)), nil
	}
	value, err := known.Codec.DecodeDatabaseSQLValue(types, column.DataTypeOID, column.Format, raw)
	if err != nil {
		return data.Value{}, err
	}
	if t, isTime := value.(time.Time); isTime {
		return data.Int(t.UnixMicro()), nil
	}
	v := data.FromDriver(value)
	switch column.DataTypeOID {
	case pgtype.NumericOID:
		return canonical(v, data.CanonicalDecimal), nil
	case pgtype.JSONBOID:
		return canonical(v, data.CanonicalJSON), nil
	}
	return v, nil
}

// canonical leaves as it is a value that has no canonical form, such as NaN, for its reader to refuse.
func canonical(v data.Value, form func(string) (string, error)) data.Value {
	text, err := form(v.Text)
	if err != nil {
		return data.Text(v.Text)
	}
	return data.Text(text)
}

// arguments sends numbers and times as text, which the server converts to each parameter's type.
func arguments(values []data.Value) []any {
	args := make([]any, len(values))
	for i, v := range values {
		switch v.Class {
		case data.ClassInt, data.ClassReal:
			args[i] = v.String()
		case data.ClassTimestamp:
			args[i] = formatTimestamp(v.Int)
		default:
			args[i] = v.Driver()
		}
	}
	return args
}

func formatTimestamp(micros int64) string {
	text := time.UnixMicro(micros).UTC().Format(time.RFC3339Nano)
	if rest, isYearZero := strings.CutPrefix(text, "0000"); isYearZero {
		return "0001" + rest + " BC"
	}
	return text
}

// appendBinary appends a value that is not NULL, in the binary format of a column's type.
func appendBinary(out []byte, of data.Type, v data.Value) ([]byte, error) {
	const microsTo2000, jsonbVersion = 946_684_800e6, 1
	switch of {
	case data.TypeBool:
		return append(out, byte(v.Int)), nil
	case data.TypeInt, data.TypeReal, data.TypeTime:
		return binary.BigEndian.AppendUint64(out, uint64(v.Int)), nil
	case data.TypeTimestamp:
		return binary.BigEndian.AppendUint64(out, uint64(v.Int-microsTo2000)), nil
	case data.TypeJSONB:
		return append(append(out, jsonbVersion), v.Text...), nil
	case data.TypeUUID:
		return hex.AppendDecode(out, []byte(strings.ReplaceAll(v.Text, "-", "")))
	case data.TypeDecimal:
		var number pgtype.Numeric
		if err := number.Scan(v.Text); err != nil {
			return nil, err
		}
		return pgtype.NumericCodec{}.PlanEncode(nil, pgtype.NumericOID, pgx.BinaryFormatCode, number).Encode(number, out)
	}
	return append(out, v.Text...), nil
}
