// Package typedtable declares a database table as a Go struct. The table's
// definition, its statements and its decoder all derive from the struct's fields.
//
// [New] declares a [Table]. [Table.Get] and [Table.Select] read it through a
// [Reader], which is a snapshot or a write transaction of package replay. A
// [Query] narrows a read with [Filter] values.
//
// # Fields
//
// Every field has a db tag: the column's name, and then options.
//
//	db:"account,key"     part of the key, in field order
//	db:"owner,index"     indexed; pass an [Index] to New for several columns
//	db:"tier,default=1"  what rows older than the column read as; must come last
//	db:"note,json"       stored as JSON whatever its type
//	db:"id,text"         stored as the text of its MarshalText, as for a uuid.UUID
//	db:"price,decimal"   an exact number: a string, or a type whose text is one
//	db:"id,native"       on PostgreSQL a uuid, a timestamptz or a jsonb
//	db:",inline"         a struct whose fields are columns, as an embedded one's are
//	db:"-"               not stored
//
// Integers, floats, bools, strings, []byte and [time.Time] are columns of their
// own, and so are named types of them. A pointer or an sql.Null type makes one
// nullable. Slices, arrays, maps and other structs are stored as JSON text.
//
// A decimal is a numeric on PostgreSQL and text on SQLite, and orders by value on both.
// Types such as shopspring/decimal's and apd's work as they are.
//
// # Hazards
//
// Adding text, decimal or native changes how a column is stored. A projection's table is then
// rebuilt, but a capability's cannot be, so add a new column there.
//
// A decimal keeps its value but not its scale, so 12.50 reads back as 12.5. It may have
// 1,000 digits on each side of its point. On SQLite an index on one serves Eq and In,
// but not a range or an order. A text column orders by its text.
//
// A time is stored as microseconds since 1970 and read back in UTC. A nil slice
// or map is read back empty. What some database could not hold exactly is refused
// on all of them: NaN, text with NUL or invalid UTF-8, an unsigned integer over
// 2⁶³-1, a time outside the years 0 to 9999, and a key or an index entry over
// 2,000 bytes. So is a value that would not read back equal from its JSON. A range
// or an order on JSON that holds numbers or times is refused, since text does not
// sort as they do. Decoding is strict: a stored value of the wrong type is an error
// that names the table and the column.
package typedtable
