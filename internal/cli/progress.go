package cli

import (
	"fmt"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
)

// A bar appears only once the work has proved this long.
const barDelay = 200 * time.Millisecond

// Progress returns a function that draws a bar on stderr, or nil if that is no terminal. The
// unit is "records" or "bytes", and a total of -1 is unknown.
func (a *App) Progress(label, unit string) func(done, total int64) {
	if !IsTerminal(os.Stderr) {
		return nil
	}
	rate := progressbar.OptionShowIts()
	if unit == "bytes" {
		rate = progressbar.OptionShowBytes(true)
	}
	start := time.Now()
	return func(done, total int64) {
		if time.Since(start) >= barDelay {
			a.drawBar(label, done, total, rate, progressbar.OptionSetItsString(unit))
		}
	}
}

// PhaseBar is Progress for work that has phases.
func (a *App) PhaseBar() func(phase string, fraction float64) {
	if !IsTerminal(os.Stderr) {
		return nil
	}
	const steps = 1000
	start := time.Now()
	return func(phase string, fraction float64) {
		if time.Since(start) >= barDelay {
			a.drawBar(fmt.Sprintf("%-14s", phase), min(int64(fraction*steps), steps-1), steps) // A full bar would clear itself.
		}
	}
}

// PhaseLines is PhaseBar for a log. It writes a line to stderr at each phase, and at each tenth of the work.
func (a *App) PhaseLines() func(phase string, fraction float64) {
	start := time.Now()
	lastPhase, lastPercent := "", 0
	return func(phase string, fraction float64) {
		percent := int(100 * fraction)
		if phase == lastPhase && percent/10 == lastPercent/10 {
			return
		}
		lastPhase, lastPercent = phase, percent
		seconds := time.Since(start).Seconds()
		if a.JSON {
			_ = WriteJSON(Stderr, map[string]any{"progress": percent, "phase": phase, "seconds": seconds})
			return
		}
		fmt.Fprintf(Stderr, "%s: %d%% after %.1f s, %s\n", a.name, percent, seconds, phase)
	}
}

// EndProgress removes the bar, so that a result can be printed.
func (a *App) EndProgress() {
	if a.bar != nil {
		_ = a.bar.Clear()
		a.bar = nil
	}
}

// drawBar makes the bar, with some options, if there is none.
func (a *App) drawBar(label string, done, total int64, options ...progressbar.Option) {
	if a.bar == nil {
		a.bar = progressbar.NewOptions64(total, append(options,
			progressbar.OptionSetWriter(os.Stderr),
			progressbar.OptionSetDescription(label),
			progressbar.OptionSetWidth(24),
			progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionSetPredictTime(true),
			progressbar.OptionClearOnFinish(),
			progressbar.OptionSetSpinnerChangeInterval(0))...)
	}
	a.bar.Describe(label)
	_ = a.bar.Set64(done)
}
