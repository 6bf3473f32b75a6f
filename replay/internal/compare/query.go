package compare

import (
	"maps"
	"slices"

	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/history"
)

// querySource is the source that runs each table's query over the log.
type querySource struct{ *comparer }

func (s querySource) expect(tables []*Table, _ int64) error {
	for _, t := range tables {
		if t.Stop < s.session.Head && !t.Audited.QueryStops() {
			s.distrust(t, "it is behind the head and its expect has no :through, so lag may show as drift")
		}
		if err := t.expectAll(t.Audited.Query(s.session.Log, t.Stop)); err != nil {
			return err
		}
	}
	return nil
}

func (s querySource) trace(tables []*Table) error {
	for _, t := range tables {
		if len(t.wrong) == 0 || t.Stop == s.session.Head {
			continue
		}
		if err := s.findAhead(t); err != nil {
			return err
		}
	}
	return nil
}

// findAhead marks the wrong keys for which the query gives another answer at the head.
func (s querySource) findAhead(t *Table) error {
	atHead := map[string]string{}
	w := &watcher{table: t, saw: func(w write) {
		if _, isWrong := t.wrong[w.key]; isWrong {
			atHead[w.key] = w.row
		}
	}}
	for row, err := range t.Audited.Query(s.session.Log, s.session.Head) {
		if err != nil {
			return err
		}
		w.hold(history.Header{}, data.PackAll(nil, row[:t.Shape.Keys]), data.PackAll(nil, row))
	}
	if err := w.finish(); err != nil {
		return err
	}
	keys := slices.Collect(maps.Keys(atHead))
	rows := make([]string, len(keys))
	for i, key := range keys {
		rows[i] = atHead[key]
	}
	rows, err := t.restate(rows)
	for i, key := range keys {
		atHead[key] = rows[i]
	}
	for key, atStop := range t.wrong {
		if atHead[key] != atStop {
			t.noteLaterWrite(key)
		}
	}
	return err
}
