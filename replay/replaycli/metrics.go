package replaycli

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/refold/refold/internal/cli"
	"github.com/refold/refold/replay"
)

// gauge is one metric, in Prometheus's terms.
type gauge struct{ name, help string }

var (
	successGauge     = gauge{"refold_run_success", "1 if the run reached its result, whatever that was."}
	timeGauge        = gauge{"refold_run_timestamp_seconds", "When the run began."}
	durationGauge    = gauge{"refold_run_duration_seconds", "How long the run took."}
	headGauge        = gauge{"refold_head_seq", "The seq of the latest record."}
	recordsGauge     = gauge{"refold_records_read", "How many records the run read."}
	equalGauge       = gauge{"refold_equal", "1 if the comparison found nothing wrong."}
	faultsGauge      = gauge{"refold_history_problems", "How many things are known to be wrong with history itself."}
	rowsGauge        = gauge{"refold_table_rows", "How many rows a replay gives the table."}
	differencesGauge = gauge{"refold_table_differences", "How many rows are missing, extra or changed."}
	problemsGauge    = gauge{"refold_table_problems", "How many things are wrong with the table, beyond its rows."}
	checkpointGauge  = gauge{"refold_table_checkpoint_seq", "The last record that an external table's program has folded."}
	tableLagGauge    = gauge{"refold_table_lag_records", "How many records come after an external table's checkpoint."}
	doubtfulGauge    = gauge{"refold_table_checkpoint_doubtful", "1 if an external table's checkpoint is missing, or past the head."}
	stateGauge       = gauge{"refold_projection_state", "1 for the state that the projection is in, and 0 for the others."}
	lagGauge         = gauge{"refold_projection_lag_seqs", "How far the projection is from the head."}
	backlogGauge     = gauge{"refold_subscription_lag_seqs", "How far the subscription is from the head."}
	unfinishedGauge  = gauge{"refold_erasures_unfinished", "How many erasures may have left their old bytes in the file."}
	passedGauge      = gauge{"refold_subscription_passed_over", "Records that the subscription has passed over."}
	failingGauge     = gauge{"refold_subscription_failing", "1 if the subscription cannot get past a record."}
)

// metrics is what a run has measured.
type metrics struct {
	mode    string // compare, rebuild and so on
	samples []sample
}

type sample struct {
	gauge  gauge
	value  float64
	labels []string // names and values in turn
}

func (c *command) addMetrics(flags *pflag.FlagSet, mode string) {
	c.metrics.mode = mode
	report := &reportFile{flag: "metrics", render: c.renderMetrics, polled: true}
	c.addReport(flags, report, "also write metrics to `FILE`, in Prometheus's text format")
}

func (m *metrics) add(g gauge, value int64, labels ...string) {
	m.samples = append(m.samples, sample{gauge: g, value: float64(value), labels: labels})
}

func oneIf(holds bool) int64 {
	if holds {
		return 1
	}
	return 0
}

func (m *metrics) addComparison(result replay.Comparison) {
	m.add(equalGauge, oneIf(result.Equal))
	m.add(recordsGauge, result.Records)
	m.add(faultsGauge, int64(len(historyFaults(result))))
	for _, t := range result.Tables {
		labels := []string{"projection", t.Projection, "table", t.Name}
		m.add(rowsGauge, t.Rows, labels...)
		m.add(problemsGauge, int64(len(t.Problems)), labels...)
		m.add(differencesGauge, t.Missing, append(labels, "kind", "missing")...)
		m.add(differencesGauge, t.Extra, append(labels, "kind", "extra")...)
		m.add(differencesGauge, t.Changed, append(labels, "kind", "changed")...)
		if t.Checkpoint != nil {
			m.add(checkpointGauge, t.Checkpoint.Seq, labels...)
			m.add(tableLagGauge, t.Checkpoint.Lag, labels...)
			m.add(doubtfulGauge, oneIf(hasDoubtfulCheckpoint(t)), labels...)
		}
	}
	m.addProjections(result.Projections, result.Head)
}

func (m *metrics) addRebuild(report replay.Report) {
	m.add(headGauge, report.Head)
	m.add(recordsGauge, report.Records)
	for _, t := range report.Tables {
		m.add(rowsGauge, t.Rows, "projection", t.Projection, "table", t.Name)
	}
}

func (m *metrics) addStatus(status replay.Status) {
	m.add(faultsGauge, int64(len(status.Problems)))
	m.add(unfinishedGauge, countUnfinished(status))
	m.addProjections(status.Projections, status.Head)
	for _, s := range status.Subscriptions {
		m.add(backlogGauge, max(0, status.Head-s.Position), "subscription", s.Name)
		m.add(failingGauge, oneIf(s.Error != ""), "subscription", s.Name)
		m.add(passedGauge, int64(len(passedBy(s.Name, status))), "subscription", s.Name)
	}
}

func (m *metrics) addProjections(projections []replay.ProjectionStatus, head int64) {
	m.add(headGauge, head)
	for _, p := range projections {
		m.add(lagGauge, max(0, head-p.Position), "projection", p.Name)
		for _, state := range []replay.State{replay.Current, replay.Behind, replay.Stopped, replay.Stale, replay.Superseded, replay.Retired} {
			m.add(stateGauge, oneIf(p.State == state), "projection", p.Name, "state", string(state))
		}
	}
}

func (c *command) renderMetrics(failure error) ([]byte, error) {
	facts := c.facts()
	samples := append([]sample{
		{gauge: successGauge, value: float64(oneIf(failure == nil))},
		{gauge: timeGauge, value: float64(facts.Time.Unix())},
		{gauge: durationGauge, value: facts.Seconds},
	}, c.metrics.samples...)
	// The format wants each gauge's samples together.
	slices.SortStableFunc(samples, func(a, b sample) int { return strings.Compare(a.gauge.name, b.gauge.name) })

	var text bytes.Buffer
	for i, s := range samples {
		if i == 0 || samples[i-1].gauge != s.gauge {
			fmt.Fprintf(&text, "# HELP %s %s\n# TYPE %[1]s gauge\n", s.gauge.name, s.gauge.help)
		}
		labels := append(c.runLabels(), s.labels...)
		fmt.Fprintf(&text, "%s{%s} %s\n", s.gauge.name, renderLabels(labels), strconv.FormatFloat(s.value, 'f', -1, 64))
	}
	return text.Bytes(), nil
}

// runLabels tell a run from any other that could be scheduled beside it. A collector serves only one of two equal series.
func (c *command) runLabels() []string {
	labels := []string{"database", c.facts().Database, "mode", c.metrics.mode, "schema", cmp.Or(c.schemaFile, c.schema.Name)}
	for _, flag := range [][2]string{{"log", c.log}, {"tables", c.tables}, {"against", c.against}, {"only", strings.Join(c.only, ",")}} {
		if flag[1] != "" {
			labels = append(labels, flag[0], cli.HidePasswords(flag[1]))
		}
	}
	return labels
}

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func renderLabels(labels []string) string {
	var pairs []string
	for pair := range slices.Chunk(labels, 2) {
		pairs = append(pairs, pair[0]+`="`+labelEscapes.Replace(strings.ToValidUTF8(pair[1], "?"))+`"`)
	}
	return strings.Join(pairs, ",")
}
