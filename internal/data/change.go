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
	// Fresh says that the keys of an Insert are known to be free, so that a sink need not be ready to blame one.
	Fresh bool
	// Only, unless it is empty, says that the rows of an Upsert exist, and differ in just these columns.
	Only ColumnSet
}

// ColumnSet is some columns of a table. It has a byte for each column, which is 1 for those in the set.
type ColumnSet string

// Has reports whether the set has the column at a place.
func (s ColumnSet) Has(place int) bool { return s[place] == 1 }

// Differing returns the columns in which two packed rows of one table differ.
func Differing(a, b string) ColumnSet {
	set := make([]byte, 0, 32)
	for a != "" {
		inA, inB := Leading(a, 1), Leading(b, 1)
		set = append(set, byte(Bool(inA != inB).Int))
		a, b = a[len(inA):], b[len(inB):]
	}
	return ColumnSet(set)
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
