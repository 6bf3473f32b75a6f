package cli

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
)

type bar struct {
	*progressbar.ProgressBar
	since time.Time
}

// Progress returns a function that draws a bar on stderr once the work has proved
// long, or nil if that is no terminal. The unit is "records" or "bytes", and a
// total of -1 is unknown.
func (a *App) Progress(label, unit string) func(done, total int64) {
	if !IsTerminal(os.Stderr) {
		return nil
	}
	a.bar.since = time.Now()
	return func(done, total int64) {
		if time.Since(a.bar.since) < 200*time.Millisecond {
			return
		}
		if a.bar.ProgressBar == nil {
			a.bar.ProgressBar = newBar(label, unit, total)
		}
		_ = a.bar.Set64(done)
	}
}

// EndProgress removes the bar, so that a result can be printed.
func (a *App) EndProgress() {
	if a.bar.ProgressBar != nil {
		_ = a.bar.Clear()
		a.bar.ProgressBar = nil
	}
}

func newBar(label, unit string, total int64) *progressbar.ProgressBar {
	rate := progressbar.OptionShowIts()
	if unit == "bytes" {
		rate = progressbar.OptionShowBytes(true)
	}
	return progressbar.NewOptions64(total, rate,
		progressbar.OptionSetItsString(unit),
		progressbar.OptionSetDescription(label),
		progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionSetWidth(24),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionSetPredictTime(true),
		progressbar.OptionClearOnFinish(),
		progressbar.OptionSetSpinnerChangeInterval(0))
}
