package history

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/table"
)

// Warnings names the kinds, and the members of payloads, that never occur in history. A
// misspelt one is no error, and would give no rows, or rows of zeros.
func (r Reader) Warnings(handled []*Kind, inputs []*Capability) ([]string, error) {
	return r.History.warnings(r, handled, inputs)
}

// warnings finds nothing, since the declaration itself wrote every record.
func (h *Own) warnings(Reader, []*Kind, []*Capability) ([]string, error) { return nil, nil }

func (h *Adopted) warnings(r Reader, handled []*Kind, inputs []*Capability) ([]string, error) {
	warnings, err := h.absentKinds(r, handled)
	if err != nil {
		return nil, err
	}
	for _, c := range h.layout.Capabilities {
		if c.Source != Payload || !slices.Contains(inputs, c) {
			continue
		}
		more, err := h.absentMembers(r, c)
		if err != nil {
			return nil, err
		}
		warnings = append(warnings, more...)
	}
	return warnings, nil
}

// absentKinds reads only until it has met every handled kind, which is soon in most logs.
func (h *Adopted) absentKinds(r Reader, handled []*Kind) ([]string, error) {
	const maxOthers = 1000
	absent := slices.DeleteFunc(slices.Clone(h.layout.Kinds), func(k *Kind) bool { return !slices.Contains(handled, k) })
	var met []string
	for row, err := range r.DB.Stream("SELECT " + h.kindExpression() + " FROM " + h.layout.from(h.layout.Header.Name) + " h") {
		if err != nil || len(absent) == 0 {
			return nil, err
		}
		kind := row[0].Text
		if declared := h.layout.kinds[kind]; declared != nil {
			kind = h.layout.Latest(declared.declared).Name
		}
		absent = slices.DeleteFunc(absent, func(k *Kind) bool { return k.Name == kind })
		if len(met) < maxOthers && !slices.Contains(met, kind) {
			met = append(met, kind)
		}
	}
	if len(met) == 0 {
		return nil, nil // Nothing is to be expected of an empty log.
	}
	var warnings []string
	for _, kind := range absent {
		warnings = append(warnings, fmt.Sprintf("no record has the kind %q, which a projection handles%s", kind.Name, nearest(kind.Name, met)))
	}
	return warnings, nil
}

func (h *Adopted) absentMembers(r Reader, payload *Capability) ([]string, error) {
	taker, ok := payload.Table.Codec.(table.CensusTaker)
	if !ok {
		return nil, nil
	}
	var carriers []string
	for _, kind := range h.layout.Kinds {
		if kind.Carries(payload) {
			carriers = append(carriers, kind.Name)
		}
	}
	s := r.newStatement()
	selected := s.selectCapability(h.layout.Slot(payload))
	s.keep(s.args.In(h.kindExpression(), backend.Texts(carriers)))

	census := taker.NewCensus()
	payloads := 0
	for row, err := range r.DB.Stream("SELECT "+strings.Join(s.columns, ", ")+s.from(), s.args...) {
		if err != nil {
			return nil, err
		}
		if row[selected.first].Class == data.ClassNull {
			continue
		}
		payloads++
		if census.Add(row[selected.first].Text) {
			break
		}
	}
	if payloads == 0 {
		return nil, nil
	}
	var warnings []string
	for _, m := range census.Absent() {
		const format = "no payload of %s has the member %q, so it always reads as zero%s"
		warnings = append(warnings, fmt.Sprintf(format, strings.Join(carriers, " or "), m.Parent+m.Name, nearest(m.Name, m.Others)))
	}
	return warnings, nil
}

// nearest words the candidate that is closest to a name, if there is any.
func nearest(name string, candidates []string) string {
	if len(candidates) == 0 {
		return ""
	}
	distance := func(candidate string) int {
		return levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(candidate[:min(len(candidate), 200)]))
	}
	return fmt.Sprintf("; the nearest in the log is %.200q", slices.MinFunc(candidates, func(a, b string) int { return distance(a) - distance(b) }))
}
