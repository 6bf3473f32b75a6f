package replaycli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/refold/refold/internal/cli"
)

// reportFile is a file that a run is asked to write. It is written however the run ends, so that
// an earlier run's is never taken for this one's.
type reportFile struct {
	flag, path string
	// render is given what kept the run from its result, or nil.
	render func(failure error) ([]byte, error)
	// polled says that a program may read the file at any moment. It is then replaced whole, and
	// only when the run ends.
	polled bool
}

func (c *command) addReport(flags *pflag.FlagSet, report *reportFile, usage string) {
	flags.StringVar(&report.path, report.flag, "", usage)
	c.reports = append(c.reports, report)
}

// startReports checks the paths, and writes what stands if the process is killed.
func (c *command) startReports() error {
	var errs []error
	for _, report := range c.reports {
		info, err := os.Stat(report.path)
		// A device or a pipe takes only the real report.
		if report.polled || err == nil && !info.Mode().IsRegular() {
			errs = append(errs, c.checkReportPath(report))
		} else {
			errs = append(errs, c.writeReport(report, errors.New("the comparison has not finished")))
		}
	}
	return errors.Join(errs...)
}

// finishReports writes each file, unless that has been done.
func (c *command) finishReports(failure error) error {
	var errs []error
	for _, report := range c.reports {
		errs = append(errs, c.writeReport(report, failure))
	}
	c.reports = nil
	return errors.Join(errs...)
}

func (c *command) checkReportPath(report *reportFile) error {
	if report.path == "" {
		return nil
	}
	if c.isInput(report.path) {
		return cli.Usage("--%s would overwrite a database or the schema; give a new path", report.flag)
	}
	for _, other := range c.reports {
		if other != report && other.path == report.path {
			return cli.Usage("--%s and --%s name the same file; give each its own", report.flag, other.flag)
		}
	}
	return nil
}

func (c *command) writeReport(report *reportFile, failure error) error {
	if err := c.checkReportPath(report); err != nil || report.path == "" {
		return err
	}
	content, err := report.render(failure)
	if err == nil && report.polled {
		err = cli.ReplaceFile(report.path, content, 0o666)
	} else if err == nil {
		err = os.WriteFile(report.path, content, 0o666)
	}
	if err != nil {
		return fmt.Errorf("writing the report of --%s: %w", report.flag, err)
	}
	return nil
}

// runFacts is what every JSON report says of the run that made it.
type runFacts struct {
	Time     time.Time `json:"time"`
	Database string    `json:"database"`
	Version  string    `json:"version"`
}

// timedFacts is runFacts for a report that has no duration of its own.
type timedFacts struct {
	runFacts
	Seconds float64 `json:"seconds"`
}

func (c *command) facts() timedFacts {
	facts := runFacts{Time: c.started.UTC(), Database: cli.HidePasswords(c.Database), Version: cmp.Or(c.options.Version, cli.Version())}
	return timedFacts{runFacts: facts, Seconds: time.Since(c.started).Seconds()}
}

// isInput reports whether writing a path would destroy a database or the schema file.
func (c *command) isInput(path string) bool {
	output, _ := os.Stat(path)
	schema, _ := os.Stat(c.schemaFile)
	return isDatabase(path, c.Database) || os.SameFile(output, schema)
}

// isDatabase reports whether a path is the database, or any SQLite file or one beside it.
func isDatabase(path, database string) bool {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	for _, suffix := range []string{"", "-wal", "-shm", "-journal"} {
		if base, found := strings.CutSuffix(path, suffix); found && (base == filepath.Clean(database) || isSQLiteFile(base)) {
			return true
		}
	}
	return false
}

// isSQLiteFile is called with no database open, since closing a file drops the process's locks on it.
func isSQLiteFile(path string) bool {
	const magic = "SQLite format 3\x00"
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, len(magic))
	_, _ = io.ReadFull(file, start)
	return string(start) == magic
}
