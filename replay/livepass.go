package replay

import (
	"iter"
	"slices"

	"github.com/refold/refold/internal/fold"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/table"
	"github.com/refold/refold/replay/internal/catalog"
)

// livePass folds appended records. Once drained it holds no rows, so a store keeps it
// for its next transaction, which spares each append the declaring of its handlers.
type livePass struct {
	projections []*catalog.Projection
	pass        *fold.Pass
	appender    *history.Appender // nil for an adopted log
	tables      *liveTables
}

// liveTables reads the stored rows in whichever transaction has the livePass.
type liveTables struct{ session *catalog.Session }

func (l *liveTables) Stored(by *table.Lookup, values string) iter.Seq2[string, error] {
	return by.Rows(l.session.Tx, values)
}

func (l *liveTables) StartedEmpty() bool { return l.session.Head == 0 }

// takeLivePass takes the store's idle pass if that fits, and otherwise makes one.
func (w *writer) takeLivePass() error {
	if idle := w.store.idlePass.Swap(nil); idle != nil && slices.Equal(idle.projections, w.fresh) {
		w.live = idle
		w.live.tables.session = w.session
		return nil
	}
	tables := &liveTables{session: w.session}
	pass, err := w.store.newPass(catalog.WholeShares(w.fresh), fold.Live{Tables: tables})
	if err != nil {
		return err
	}
	w.live = &livePass{projections: w.fresh, pass: pass, tables: tables}
	if own := w.store.schema.Own(); own != nil {
		w.live.appender = own.NewAppender(w.store.options.BufferRows)
	}
	return nil
}
