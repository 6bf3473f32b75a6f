package capability

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/link"
)

// String renders the record on one printable line, with long values cut, as in
//
//	7 deposited 2026-03-01T10:00:00Z account{id="ann"} money{cents=500}
func (r Record) String() string {
	text := fmt.Sprintf("%d %s %s", r.Seq, strings.Trim(data.Text(r.Kind).String(), `"`), r.At.Format(time.RFC3339Nano))
	for _, part := range link.Open(r) {
		if part.Capability == nil {
			continue
		}
		columns, values, err := unpack(part)
		pairs := make([]string, len(values))
		for i, v := range values {
			pairs[i] = columns[i].Name + "=" + columns[i].Show(v)
		}
		if err != nil {
			pairs = []string{data.Text(err.Error()).String()}
		}
		text += " " + nameOf(part) + "{" + strings.Join(pairs, " ") + "}"
	}
	return text
}

// MarshalJSON writes the header's Seq, Kind and At, and then Parts: an object with each
// capability's row by its name. A row is an object of its columns. Times are RFC 3339, decimals
// are strings, and bytes are base64.
func (r Record) MarshalJSON() ([]byte, error) {
	rows := map[string]map[string]json.RawMessage{}
	for _, part := range link.Open(r) {
		if part.Capability == nil {
			continue
		}
		columns, values, err := unpack(part)
		if err != nil {
			return nil, err
		}
		name := nameOf(part)
		if rows[name] == nil {
			rows[name] = map[string]json.RawMessage{}
		}
		for i, v := range values {
			rows[name][columns[i].Name] = columns[i].JSON(v)
		}
	}
	return json.Marshal(struct {
		Header
		Parts map[string]map[string]json.RawMessage `json:",omitempty"`
	}{r.Header, rows})
}

func nameOf(part history.Part) string {
	return cmp.Or(part.Capability.Name, string(part.Capability.Source))
}

// unpack returns a part's columns with their values as they would be stored, less the seq.
func unpack(part history.Part) ([]data.Column, []data.Value, error) {
	table := part.Capability.Table
	packed, keyLen, err := table.Codec.Pack(nil, part.Slot.Whole)
	if err != nil {
		return nil, nil, err
	}
	return table.Shape.Columns[1:], data.UnpackAll(string(packed[keyLen:])), nil
}
