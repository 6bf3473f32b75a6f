package fold

import (
	"errors"
	"maps"
	"slices"

	"github.com/refold/refold/internal/table"
)

// This file is the pass that goes on from the stored rows, and how it gathers the reads of a batch.
//
// Where each read costs a round trip, a batch is first folded with no reads at all. A handler that wants
// rows which are not at hand is ended there, and what it missed is noted. All of that is then fetched at once,
// the fold is thrown away, and the batch is folded again. Handlers are deterministic, so that does no harm.
// A fold that has missed nothing is the real one.

// Tables reads the stored rows, in the transaction that a pass is working in.
type Tables interface {
	// Read returns the packed rows of a group, in any order.
	Read(table.Group) ([]string, error)
	// CanGather reports whether Gather is worth a second fold.
	CanGather() bool
	// Gather reads many groups at once. It returns none if they are too large.
	Gather([]table.Group) (map[table.Group][]string, error)
	// StartedEmpty reports whether every table was empty when the transaction began.
	StartedEmpty() bool
}

// LivePass is a pass over the live tables. Its state is a cache of them.
type LivePass struct {
	*Pass
	ground *liveGround
	live   []liveOverlay
}

// NewLivePass starts the projections over some tables, which take the place of the Config's Ground.
func NewLivePass(config Config, tables Tables) (*LivePass, error) {
	ground := &liveGround{tables: tables}
	config.Ground = ground
	pass, err := NewPass(config)
	if err != nil {
		return nil, err
	}
	p := &LivePass{Pass: pass, ground: ground}
	for _, overlay := range pass.overlays {
		p.live = append(p.live, overlay.(liveOverlay)) //nolint:forcetypeassert // The ground makes it so.
	}
	return p, nil
}

// liveOverlay is an Overlay of a LivePass.
type liveOverlay interface {
	// isOverfull reports whether it should be drained before it is given more.
	isOverfull() bool
	// mark sets the point that rollBack goes back to. A drain ends that.
	mark()
	rollBack()
}

// mostRounds is how many times a batch's reads are gathered. Any that are left are then made one by one.
const mostRounds = 6

// FoldBatch has fold call Handle with each of so many records, as often as it takes. Each call starts
// from the rows that the pass has now. fold may ask for another call.
func (p *LivePass) FoldBatch(records int, fold func() (again bool, err error)) error {
	g := p.ground
	g.fetched = map[table.Group][]string{}
	g.gathers = records > 1 && g.tables.CanGather()
	defer func() { *g = liveGround{tables: g.tables} }()
	for _, overlay := range p.live {
		overlay.mark()
	}
	for rounds := 0; ; {
		again, err := fold()
		switch {
		case g.isIncomplete():
			rounds++
			g.gathers = rounds < mostRounds && len(g.missed) > 1
			if err := g.fetchMissed(); err != nil {
				return err
			}
		case err != nil:
			return err
		case !again:
			return nil
		}
		for _, overlay := range p.live {
			overlay.rollBack()
		}
	}
}

// IsIncomplete reports whether the fold that is under way will be thrown away, so that a failure in it means nothing.
func (p *LivePass) IsIncomplete() bool { return p.ground.isIncomplete() }

func (p *LivePass) isOverfull() bool {
	return p.wantsDrain && slices.ContainsFunc(p.live, liveOverlay.isOverfull)
}

// liveGround is the live tables, as a pass's overlays read them.
type liveGround struct {
	tables Tables

	// These serve a batch. fetched is nil at other times, when a drain may change the stored rows.
	fetched map[table.Group][]string
	gathers bool
	missed  map[table.Group]bool
	guesses int // reads since the first miss
}

var errMissed = errors.New("the rows have yet to be fetched")

func (g *liveGround) newState(b buffer) State { return &cached{buffer: b, ground: g} }
func (g *liveGround) startedEmpty() bool      { return g.tables.StartedEmpty() }
func (g *liveGround) isIncomplete() bool      { return len(g.missed) > 0 }

func (g *liveGround) stored(group table.Group) ([]string, error) {
	if rows, found := g.fetched[group]; found {
		return rows, nil
	}
	if !g.gathers {
		return g.read(group)
	}
	if g.missed == nil {
		g.missed = map[table.Group]bool{}
	}
	g.missed[group] = true
	return nil, errMissed
}

func (g *liveGround) read(group table.Group) ([]string, error) {
	rows, err := g.tables.Read(group)
	if err == nil && g.fetched != nil {
		g.fetched[group] = rows
	}
	return rows, err
}

// checkGuess limits the reads of a fold that is incomplete. Its rows can be in a state that history
// never had, such as a circle of parents, which a handler might follow for ever.
func (g *liveGround) checkGuess() error {
	const most = 1 << 16
	if !g.isIncomplete() {
		return nil
	}
	g.guesses++
	if g.guesses > most {
		return errMissed
	}
	return nil
}

func (g *liveGround) fetchMissed() error {
	var together []table.Group
	for group := range g.missed {
		if group.CanGather() {
			together = append(together, group)
		} else if _, err := g.read(group); err != nil {
			return err
		}
	}
	clear(g.missed)
	g.guesses = 0
	if len(together) == 0 {
		return nil
	}
	found, err := g.tables.Gather(together)
	maps.Copy(g.fetched, found)
	g.gathers = g.gathers && found != nil
	return err
}
