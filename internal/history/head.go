package history

import (
	"fmt"
	"strings"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
)

// Mark names a record of an own history, well enough to tell if another takes its seq.
// The zero Mark is no record.
type Mark struct{ Seq, Micros int64 }

// HeadColumns is how many columns a History's SelectHead selects.
const HeadColumns = 3

func (l *Layout) selectFromHeader(column, rest string) string {
	return "(SELECT " + column + " FROM " + l.from(l.Header.Name) + " h" + rest + ")"
}

// SelectHead selects the last seq, that record's time, and the time of the one that was seen.
func (h *Own) SelectHead(_ *Stored, seen Mark, args *backend.Args) string {
	return h.selectHead + args.Add(data.Int(seen.Seq)) + ")"
}

// renderSelectHead renders all of SelectHead that comes before its parameter, since every transaction needs it.
func (l *Layout) renderSelectHead() string {
	const last = " ORDER BY seq DESC LIMIT 1"
	seen := strings.TrimSuffix(l.selectFromHeader("h.at", " WHERE seq = "), ")")
	return l.selectFromHeader("seq", last) + ", " + l.selectFromHeader("h.at", last) + ", " + seen
}

// ReadHead fails if a record that was seen has gone. Triggers forbid that, but a restored
// backup or a server that lost its last commits can bring it about.
func (h *Own) ReadHead(row []data.Value, seen Mark) (Mark, error) {
	if seen != (Mark{}) && (row[2].Class == data.ClassNull || row[2].Int != seen.Micros) {
		const format = "%w: record %d has gone, so history went back, as after a restore or a crash; open the store again"
		return Mark{}, fmt.Errorf(format, backend.ErrReplaced, seen.Seq)
	}
	return Mark{Seq: row[0].Int, Micros: row[1].Int}, nil
}

// MarkFrom returns the first record from a seq on, or no record if there is none.
func (h *Own) MarkFrom(db backend.Querier, seq int64) (Mark, error) {
	sql := "SELECT h.seq, h.at FROM " + backend.Quote(h.layout.Header.Name) + " h WHERE h.seq >= $1 ORDER BY h.seq LIMIT 1"
	row, err := backend.First(db.Query(sql, data.Int(seq)))
	if row == nil {
		return Mark{}, err
	}
	return Mark{Seq: row[0].Int, Micros: row[1].Int}, nil
}

// SelectHead selects the last position, and whether any is NULL.
func (h *Adopted) SelectHead(stored *Stored, _ Mark, _ *backend.Args) string {
	header := h.layout.Header
	position := "h." + backend.Quote(header.Position)
	anyNull := "NULL"
	if column, _ := stored.Tables[header.Name].Column(header.Position); column.Nullable {
		anyNull = h.layout.selectFromHeader("1", " WHERE "+position+" IS NULL LIMIT 1")
	}
	return h.layout.selectFromHeader("max("+position+")", "") + ", " + anyNull + ", NULL"
}

// ReadHead lets the log go back, since its owner may cut it. Fingerprints notice that.
func (h *Adopted) ReadHead(row []data.Value, _ Mark) (Mark, error) {
	if row[1].Class != data.ClassNull {
		return Mark{}, h.layout.refusePosition(data.Value{})
	}
	if row[0].Class > data.ClassInt {
		return Mark{}, h.layout.refusePosition(row[0])
	}
	return Mark{Seq: row[0].Int}, nil
}

func (l *Layout) refusePosition(found data.Value) error {
	const format = "%s.%s holds %s, and a position must be an integer; correct the log, or declare another column as its position"
	return backend.Incompatible(format, l.Header.Name, l.Header.Position, found.Describe())
}
