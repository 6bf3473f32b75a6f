// Package capability declares a history and reads it.
//
// A history is a header table, with a row for each record, and one typed table
// for each [Capability]: something that records of several kinds may have, such
// as an author or an amount. A [Kind] names the capabilities that its records
// carry, and [Kind.New] makes a [Record] to append. Package replay reads records
// back, as a [Query] picks them, from one cursor that LEFT JOINs the header to
// the capability tables and decodes each record once.
//
// A history that another program writes is adopted with a [Log]. Its capabilities
// are declared with [Side], [Columns] and [Payload] in place of [New].
//
// # Hazards
//
// Declarations are identified by address: declare each once, in a package-level
// variable. A bad declaration panics there, naming what is wrong. Decoding is
// strict, and a record that does not match its kind is a [RecordError].
package capability
