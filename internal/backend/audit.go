package backend

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/refold/refold/internal/data"
)

// Auditor learns all that bears on writing another program's table, and words the SQL that would
// repair it. It needs no right but to read.
type Auditor interface {
	// Examine describes a table by its quoted name. It returns nil if there is none.
	Examine(name string) (*Audited, error)
	// Convert returns each value as a column would give it back. One that the column would refuse comes
	// back in ClassOther, with the reason as its text.
	Convert(column *AuditedColumn, values []data.Value) ([]data.Value, error)
	// Attempt runs a small query. If the query itself is at fault, the error is a Rejection, and
	// the transaction goes on.
	Attempt(sql string) ([][]data.Value, error)

	// Literal renders a value in SQL, with no character that a shell or a terminal would act on.
	Literal(data.Value) string
	// ToStore renders a value that is to be written to a column.
	ToStore(column *AuditedColumn, v data.Value) string
	// Typed has the database treat an expression as it would the column.
	Typed(column *AuditedColumn, expression string) string
	// Exactly renders what selects an expression's value as Literal takes it.
	Exactly(expression string) string
	// Holds renders the condition that a column has just this value, whatever its collation.
	Holds(column *AuditedColumn, v data.Value) string
	// RowText renders a text that changes whenever one of some columns does.
	RowText(columns []string) string
	// Script words the frame of a patch that changes some tables. It does not count writes to the watched ones.
	Script(changed, watched []*Audited) (Script, error)
}

// Rejection is the database's reason for not running a query.
type Rejection string

func (r Rejection) Error() string { return string(r) }

// Audited is another program's table, with the rules that the database holds it to.
type Audited struct {
	// Name is how SQL names it, however it was asked for. Alias is its own name alone, quoted.
	Name, Alias string
	Columns     []*AuditedColumn
	// Key names the columns of its primary key, if it has one.
	Key []string
	// Unwritable says what it is, if it is not a table that a patch can safely write.
	Unwritable string

	Checks  []Check
	Uniques []Unique
	// ForeignKeys has those that lead from it, and those that lead to it.
	ForeignKeys []ForeignKey
	Triggers    []Trigger

	// Movable says that a row has nothing but its columns, and so could be deleted and inserted again.
	Movable bool

	// OrAbort follows INSERT and UPDATE, if the table would otherwise settle a conflict by removing a row.
	OrAbort string
	// Override follows an INSERT's columns, if an identity column needs that to take a value.
	Override string
	// RowID lists what tells equal rows apart.
	RowID string
}

// These are what some tables that are Unwritable are.
const (
	AView         = "a view"
	AVirtualTable = "a virtual table"
)

// AuditedColumn is a column of an Audited table.
type AuditedColumn struct {
	Column
	// Select selects it just as it is stored.
	Select string
	// FullType is its type with any length or precision.
	FullType string
	// Prefers is the class that its type is meant for, or NULL's if that does not show.
	Prefers data.Class
	// Collation is empty unless values that are spelled differently can be equal.
	Collation string
	Indexed   bool // it is in a unique index
	// Default is the SQL for its value in a row that is given none, or "". Counted says that a counter gives it one.
	Default string
	Counted bool
	// Sequence names that counter, unless it moves on by itself when a row is given a higher value.
	Sequence string
	// Fixed says that an UPDATE cannot change it in place.
	Fixed bool
}

// Column returns the place of a column, ignoring case unless that is needed to tell, or -1.
func (t *Audited) Column(name string) int {
	place := -1
	for i, c := range t.Columns {
		if c.Name == name || place < 0 && strings.EqualFold(c.Name, name) {
			place = i
		}
	}
	return place
}

// Check is a condition that no row may fail.
type Check struct{ Name, Condition string }

// Term is a column or an expression in a key.
type Term struct {
	SQL string
	// Column is the column that it is, in a foreign key.
	Column string
	// Caseless says that it takes an upper-case letter for the lower-case one.
	Caseless bool
}

// Unique is some terms whose values no two rows share.
type Unique struct {
	Name  string
	Terms []Term
	// Where, unless it is empty, picks the rows that it is about.
	Where      string
	NullsEqual bool
	Deferrable bool
}

// ForeignKey says that each row of the table Child leads to one of Parent. Both are as Audited.Name has them.
type ForeignKey struct {
	Child, Parent string
	From, To      []Term
	// Deferrable says that it need hold only at the commit.
	Deferrable bool
	// Acts says that a change to the parent cascades, or is refused at once.
	Acts bool
	// Partial says that it really leads to a part of Parent, or to a whole of which that is a part.
	Partial bool
}

// Trigger is code that a write sets off.
type Trigger struct {
	Name, Code string
	// Verbs has those of INSERT, UPDATE and DELETE that fire it.
	Verbs []string
	// Of lists the columns whose update fires it, or is empty for any.
	Of string
}

// Script is the parts of a patch that each database words in its own way.
type Script struct {
	// Begin starts the transaction, and shuts out other writers of the tables.
	Begin []string
	// Writes is an expression for how many rows have been written so far, by whatever means.
	Writes string
	// Flush runs what the database has put off until the commit.
	Flush []string
	// OrRollback follows INSERT, if a failed statement would otherwise leave the transaction open to a commit.
	OrRollback string
	// End removes what Begin made.
	End []string
	// Advance moves a sequence past the values from low to high. It cannot be rolled back.
	Advance func(sequence string, low, high int64) string
}

// IsPlainText reports whether text can stand in a script as it is.
func IsPlainText(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) })
}
