package live

import (
	"slices"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/fold"
	"github.com/refold/refold/internal/history"
	"github.com/refold/refold/internal/table"
	"github.com/refold/refold/replay/internal/catalog"
)

// livePass folds appended records. Once drained it holds no rows, so a store keeps it
// for its next transaction, which spares each append the declaring of its handlers.
type livePass struct {
	projections []*catalog.Projection
	pass        *fold.LivePass
	appender    *history.Appender // nil for an adopted log
	tables      *storedRows
	everything  []bool // is true for each capability
}

// storedRows reads the stored rows in whichever transaction has the livePass.
type storedRows struct{ session *catalog.Session }

func (l *storedRows) Read(g table.Group) ([]string, error) {
	return data.Collect(g.By.Rows(l.session.Tx, g.Values))
}

func (l *storedRows) CanGather() bool {
	_, isFinder := l.session.Tx.(backend.Finder)
	return isFinder
}

func (l *storedRows) Gather(groups []table.Group) (map[table.Group][]string, error) {
	const maxBytes = 16 << 20
	return table.Gather(l.session.Tx.(backend.Finder), groups, maxBytes) //nolint:forcetypeassert // CanGather has said so.
}

func (l *storedRows) StartedEmpty() bool { return l.session.Head == 0 }

func (t *Tables) newPass(shares []fold.Share, stored *storedRows) (*fold.LivePass, error) {
	return fold.NewLivePass(fold.Config{Layout: t.DB.Schema.Layout, Shares: shares, BufferRows: t.Rebuilder.BufferRows}, stored)
}

// passOfLaggards returns a pass that gives those of some projections which are behind the records
// that they lack. It returns nil if none is.
func (t *Tables) passOfLaggards(session *catalog.Session, statuses catalog.Statuses, of []*catalog.Projection) (*fold.LivePass, error) {
	isBehind := func(p *catalog.Projection) bool { return statuses[p.Index].State == catalog.Behind }
	if !slices.ContainsFunc(of, isBehind) {
		return nil, nil
	}
	// None is behind a projection that it consults, so no share is added to these.
	behind := slices.DeleteFunc(slices.Clone(of), func(p *catalog.Projection) bool { return !isBehind(p) })
	shares := catalog.WholeShares(behind)
	for i, p := range catalog.Parts(behind...) {
		position, _ := session.Positions().Of(p)
		shares[i].After = position.After()
	}
	return t.newPass(shares, &storedRows{session: session})
}

// takeLivePass takes the store's idle pass if that fits, and otherwise makes one.
func (w *Writer) takeLivePass() error {
	if idle := w.tables.idlePass.Swap(nil); idle != nil && slices.Equal(idle.projections, w.fresh) {
		w.live = idle
		w.live.tables.session = w.session
		return nil
	}
	tables := &storedRows{session: w.session}
	pass, err := w.tables.newPass(catalog.WholeShares(w.fresh), tables)
	if err != nil {
		return err
	}
	w.live = &livePass{projections: w.fresh, pass: pass, tables: tables}
	w.live.everything = slices.Repeat([]bool{true}, len(pass.Inputs()))
	if own := w.session.Schema.Own(); own != nil {
		w.live.appender = own.NewAppender(w.tables.Rebuilder.BufferRows)
	}
	return nil
}
