package replaycli

import (
	"encoding/xml"
	"strings"
)

type junitSuite struct {
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Cases    []junitCase `xml:"testcase"`
	Notes    string      `xml:"system-out,omitempty"`
}

type junitCase struct {
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	Failure *junitProblem `xml:"failure"`
	Error   *junitProblem `xml:"error"`
	Notes   string        `xml:"system-out,omitempty"`
}

type junitProblem struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// renderJUnit writes a case for each table. If history is unreadable or inconsistent
// it adds one for that, so that a job never shows green.
func (c *compare) renderJUnit(failure error) ([]byte, error) {
	schema, result := c.schema.Name, c.result
	suite := junitSuite{Name: schema, Notes: strings.Join(notes(result), "\n")}
	for _, t := range result.Tables {
		one := junitCase{Class: strings.TrimSuffix(schema+"."+t.Projection, "."), Name: t.Name}
		if hasPosition(t) {
			one.Notes = describeCheckpoint(t.Checkpoint)
		}
		if !t.Equal() {
			one.Failure = &junitProblem{summary(t), strings.Join(details(t), "\n")}
			suite.Failures++
		}
		suite.Cases = append(suite.Cases, one)
	}
	var history []string
	if failure != nil {
		history = append(history, failure.Error())
	}
	history = append(history, historyFaults(result)...)
	if history != nil {
		problem := &junitProblem{history[0], strings.Join(history, "\n")}
		suite.Cases = append(suite.Cases, junitCase{Class: schema, Name: "history", Error: problem})
		suite.Errors++
	}
	suite.Tests = len(suite.Cases)
	text, err := xml.MarshalIndent(struct {
		XMLName xml.Name   `xml:"testsuites"`
		Suite   junitSuite `xml:"testsuite"`
	}{Suite: suite}, "", "  ")
	return []byte(xml.Header + string(text) + "\n"), err
}
