package projection_test

import (
	"testing"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/projection"
)

func TestBadDeclarationsFailAtOnce(t *testing.T) {
	nothing := func(capability.Header) error { return nil }
	for says, define := range map[string]func(*projection.Plan){
		"kind added has two handlers":        func(p *projection.Plan) { p.On(added, nothing); p.On(added, nothing) },
		"lines is kept or emitted twice":     func(p *projection.Plan) { projection.Keep(p, lines); projection.Emit(p, lines) },
		`"item", which none of the kinds`:    func(p *projection.Plan) { projection.Read(p, item); p.On(cancelled, nothing) },
		"int does not match key field Order": func(p *projection.Plan) { projection.List[int](projection.Keep(p, lines)) },
		"only inside a handler":              func(p *projection.Plan) { projection.Read(p, item).Row() },
	} {
		func() {
			defer func() {
				err, _ := recover().(error)
				dbtest.Refused(t, err, `projection "bad"`, says)
			}()
			projection.New("bad", projection.Stamp{}, define)
		}()
	}
}
