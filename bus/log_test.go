package bus_test

import (
	"context"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/refold/refold/bus"
	. "github.com/refold/refold/internal/dev/dbtest"
	"github.com/refold/refold/replay"
)

// The third record's time is out of order, as an import's may be.
const shortHistory = `{"ts":"2026-01-01T01:00:00Z","from":"ann","to":"#a","text":"is it red?"}
{"ts":"2026-01-01T03:00:00Z","from":"ann","to":"#a","text":"or green?","answers":[1]}
{"ts":"2026-01-01T02:00:00Z","from":"bob","to":"#a","text":"red","answers":[1]}
{"ts":"2026-01-01T04:00:00Z","from":"bob","kind":"claim","resources":["red.go"]}
{"ts":"2026-01-01T05:00:00Z","from":"cy","kind":"claim","resources":["old"],"until":"2026-01-01T06:00:00Z"}`

func hour(n int) time.Time { return time.Date(2026, 1, 1, n, 0, 0, 0, time.UTC) }

func seqsIn(records []bus.Record) (seqs []int64) {
	for _, r := range records {
		seqs = append(seqs, r.Seq)
	}
	return seqs
}

func TestNarrowingTheLog(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		b := bus.New(db.Open(bus.Schema()))
		Must(b.Import(ctx, strings.NewReader(shortHistory)))
		red := regexp.MustCompile("red")
		for q, want := range map[bus.LogQuery][]int64{
			{Tail: 2}:                 {4, 5},
			{Tail: 9}:                 {1, 2, 3, 4, 5},
			{Tail: 3, Limit: 1}:       {3},
			{Tail: 1, From: "ann"}:    {2},
			{Tail: 2, Grep: red}:      {3, 4},
			{Limit: 2, Grep: red}:     {1, 3},
			{Since: hour(3)}:          {2, 4, 5},
			{Since: hour(3), Tail: 3}: {2, 4, 5},
			{Since: hour(9)}:          nil,
		} {
			Equal(t, seqsIn(All(b.Log(ctx, q))), want)
		}
		following, stop := context.WithCancel(ctx)
		defer stop()
		var followed []bus.Record
		for r, err := range b.Log(following, bus.LogQuery{Tail: 1, Grep: red, Follow: true, Limit: 2}) {
			followed = append(followed, Must(r, err))
			Must(b.Send(ctx, bus.Message{From: "ann", To: "bob", Text: "blue"}))
			Must(b.Send(ctx, bus.Message{From: "ann", To: "bob", Text: "red"}))
		}
		Equal(t, seqsIn(followed), []int64{4, 7})
	})
}

func TestWhoAndAnswers(t *testing.T) {
	Each(t, func(t *testing.T, db DB) {
		b := bus.New(db.Open(bus.Schema(), replay.Options{Now: func() time.Time { return hour(7) }}))
		Must(b.Import(ctx, strings.NewReader(shortHistory)))
		Equal(t, Must(b.Who(ctx)), []bus.Agent{
			{Name: "ann", LastSeq: 2, LastActive: hour(3)},
			{Name: "bob", LastSeq: 4, LastActive: hour(4), Holds: []bus.Holder{{Resource: "red.go", Agent: "bob", Claim: 4}}},
			{Name: "cy", LastSeq: 5, LastActive: hour(5)},
		})
		// Ann is no member of the channel, and her own second message is no answer.
		Equal(t, seqsIn(Must(b.Wait(ctx, bus.InboxQuery{Agent: "Ann", AnswersTo: 1, Limit: 1}))), []int64{3})
		Refused(t, Err(b.Wait(ctx, bus.InboxQuery{Agent: "ann", AnswersTo: 4})), "there is no message 4")
	})
}
