package data

// Op is what a Change does with its rows.
type Op uint8

// The operations of a Change.
const (
	Insert Op = iota // a key that exists is an error
	Upsert           // a key that exists is updated, if its row differs
	Delete           // the rows are keys
)

// Change is a batch of rows, in key order, on its way to one table.
type Change struct {
	Table *Shape
	Op    Op
	Rows  *Batch
	// Overlaps warns that later inserts are likely to fall among these.
	Overlaps bool
}

// Sink takes changes, and owns each one's rows from then on.
type Sink func(Change) error
