package replaycli

import (
	"encoding/xml"
	"fmt"
	"os"
	"strings"

	"github.com/refold/refold/replay"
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
}

type junitProblem struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// writeJUnit writes a case for each table. If history is unreadable or inconsistent
// it adds one for that, so that a job never shows green.
func writeJUnit(path, schema string, result replay.Comparison, failure error) error {
	suite := junitSuite{Name: schema, Notes: strings.Join(notes(result), "\n")}
	for _, t := range result.Tables {
		c := junitCase{Class: schema + "." + t.Projection, Name: t.Name}
		if !t.Equal() {
			c.Failure = &junitProblem{summary(t), strings.Join(details(t), "\n")}
			suite.Failures++
		}
		suite.Cases = append(suite.Cases, c)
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
	if err == nil {
		err = os.WriteFile(path, []byte(xml.Header+string(text)+"\n"), 0o666)
	}
	if err != nil {
		return fmt.Errorf("writing the JUnit report: %w", err)
	}
	return nil
}
