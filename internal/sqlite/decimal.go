//go:build cgo

package sqlite

import "github.com/refold/refold/internal/data"

// A decimal is stored as text, which any program can read. Only refold's connections have this
// function, so no index or other part of the schema may depend on it.
const decimalFunction = "refold_decimal"

func (t *tx) DecimalOrder(expression string) string { return decimalFunction + "(" + expression + ")" }

// orderDecimal is that function.
func orderDecimal(argument any) (any, error) {
	if blob, isBlob := argument.([]byte); isBlob && blob == nil { // That is how the driver passes NULL.
		return nil, nil
	}
	decimal, err := data.FromDriver(argument).Decimal()
	return data.DecimalOrder(decimal), err
}
