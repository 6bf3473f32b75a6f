package data

// Op is what a Change does with its rows.
type Op uint8

// The operations of a Change.
const (
	Insert Op = iota // a key that exists is an error
	Upsert           // a key that exists is updated, if its row differs
	Delete           // the rows are keys

	Ops = iota // how many there are
)

// Change is a batch of rows on its way to one table. A sink that needs them in key order sorts them.
type Change struct {
	Table *Shape
	Op    Op
	Rows  *Batch
	// Overlaps warns that later inserts are likely to fall among these.
	Overlaps bool
}

// RowsGained returns how many more rows the table has after the change. It takes an
// upsert to replace a row, and a delete to find one.
func (c Change) RowsGained() int64 {
	switch c.Op {
	case Insert:
		return int64(c.Rows.Len())
	case Delete:
		return -int64(c.Rows.Len())
	}
	return 0
}

// Sink takes changes, and owns each one's rows from then on.
type Sink func(Change) error
