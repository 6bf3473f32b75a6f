package bus

import (
	"time"

	"github.com/refold/refold/capability"
)

// Type is the type of a message. A Question, a Handoff or an Alert awaits an answer
// from each recipient who is its target or is mentioned.
type Type string

// The types of message.
const (
	Info     Type = "info"
	Question Type = "question"
	Ack      Type = "ack"
	Handoff  Type = "handoff"
	Alert    Type = "alert"
)

// Record is one entry of a bus's history. Fields that its kind lacks are zero. Its
// JSON form is a line of an export.
type Record struct {
	Seq int64
	// Kind is message, join, leave, read, claim or release.
	Kind string
	At   time.Time
	From string
	// To is the target of a message, or the channel of a join or a leave.
	To string

	// These belong to a message.
	ID                   string
	Type                 Type
	Text                 string
	Recipients, Mentions []string
	Answers              []int64
	Key                  string

	// Through belongs to a read.
	Through int64

	// Resources and Force belong to a claim or a release.
	Resources []string
	Force     bool
	// These belong to a claim. A zero Until is no end.
	Operation string
	Until     time.Time
	Expired   []string
	// Claim is the claim that a release named, if it did.
	Claim int64
}

func (r *Record) claimed() Claimed {
	c := Claimed{Operation: r.Operation, Resources: r.Resources, Expired: r.Expired, Forced: r.Force}
	if !r.Until.IsZero() {
		c.Until = &r.Until
	}
	return c
}

func (r *Record) released() Released {
	rel := Released{Resources: r.Resources, Forced: r.Force}
	if r.Claim != 0 {
		rel.Claim = &r.Claim
	}
	return rel
}

// stored splits a record into its capabilities.
func (r *Record) stored() capability.Record {
	var stored capability.Record
	author := authored.With(Authored{r.From})
	switch r.Kind {
	case "message":
		var reply, key capability.Part
		if len(r.Answers) > 0 {
			reply = answering.With(Answering{r.Answers})
		}
		if r.Key != "" {
			key = keyed.With(Keyed{r.Key})
		}
		stored = messageKind.New(author, addressed.With(Addressed{r.To}), identified.With(Identified{r.ID, r.Type}),
			content.With(Content{r.Text}), delivered.With(Delivered{r.Recipients, r.Mentions}), reply, key)
	case "join":
		stored = joinKind.New(author, addressed.With(Addressed{r.To}))
	case "leave":
		stored = leaveKind.New(author, addressed.With(Addressed{r.To}))
	case "read":
		stored = readKind.New(author, readMark.With(ReadMark{r.Through}))
	case "claim":
		stored = claimKind.New(author, claimed.With(r.claimed()))
	case "release":
		stored = releaseKind.New(author, released.With(r.released()))
	}
	stored.Seq = r.Seq
	stored.At = r.At
	return stored
}

func rowOf[R any](c *capability.Capability[R], r capability.Record) R {
	row, _ := c.Of(r)
	return row
}

// assemble is the reverse of stored.
func assemble(s capability.Record) Record {
	message, audience := rowOf(identified, s), rowOf(delivered, s)
	r := Record{
		Seq: s.Seq, Kind: s.Kind, At: s.At, From: rowOf(authored, s).Sender, To: rowOf(addressed, s).Target,
		ID: message.ID, Type: message.Type, Text: rowOf(content, s).Body, Recipients: audience.Recipients, Mentions: audience.Mentions,
		Answers: rowOf(answering, s).Answers, Key: rowOf(keyed, s).Key, Through: rowOf(readMark, s).Through,
	}
	if c, found := claimed.Of(s); found {
		r.Resources = c.Resources
		r.Force = c.Forced
		r.Operation = c.Operation
		r.Expired = c.Expired
		if c.Until != nil {
			r.Until = *c.Until
		}
	}
	if rel, found := released.Of(s); found {
		r.Resources = rel.Resources
		r.Force = rel.Forced
		if rel.Claim != nil {
			r.Claim = *rel.Claim
		}
	}
	return r
}
