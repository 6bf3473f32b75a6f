package bus

import (
	"time"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/projection"
	"github.com/refold/refold/replay"
)

// Authored says who made a record.
type Authored struct {
	Sender string `db:"sender,index"`
}

// Addressed names an agent or a #channel.
type Addressed struct {
	Target string `db:"target,index"`
}

// Identified is a message's id and type.
type Identified struct {
	ID   string `db:"message_id"`
	Type Type   `db:"type"`
}

// Content is a message's text.
type Content struct {
	Body string `db:"body"`
}

// Delivered is a message's audience, frozen at sending.
type Delivered struct {
	Recipients []string `db:"recipients"`
	Mentions   []string `db:"mentions"`
}

// Answering lists the earlier messages that a message answers.
type Answering struct {
	Answers []int64 `db:"answers"`
}

// Keyed is the key that made a send idempotent.
type Keyed struct {
	Key string `db:"publication_key"`
}

// ReadMark marks everything through a seq as read.
type ReadMark struct {
	Through int64 `db:"through"`
}

// Claimed takes resources. Expired lists those whose holder is removed first.
type Claimed struct {
	Operation string     `db:"operation_id"`
	Resources []string   `db:"resources"`
	Until     *time.Time `db:"until"`
	Expired   []string   `db:"expired"`
	Forced    bool       `db:"forced"`
}

// Released gives resources up.
type Released struct {
	Resources []string `db:"resources"`
	Claim     *int64   `db:"claim_seq"`
	Forced    bool     `db:"forced"`
}

var (
	authored   = capability.New[Authored]("authored")
	addressed  = capability.New[Addressed]("addressed")
	identified = capability.New[Identified]("message")
	content    = capability.New[Content]("content")
	delivered  = capability.New[Delivered]("delivered")
	answering  = capability.New[Answering]("answering")
	keyed      = capability.New[Keyed]("keyed")
	readMark   = capability.New[ReadMark]("read_mark")
	claimed    = capability.New[Claimed]("claimed")
	released   = capability.New[Released]("released")

	messageKind = capability.NewKind("message", authored, addressed, identified, content, delivered, answering.Optional(), keyed.Optional())
	joinKind    = capability.NewKind("join", authored, addressed)
	leaveKind   = capability.NewKind("leave", authored, addressed)
	readKind    = capability.NewKind("read", authored, readMark)
	claimKind   = capability.NewKind("claim", authored, claimed)
	releaseKind = capability.NewKind("release", authored, released)

	kinds = []*capability.Kind{messageKind, joinKind, leaveKind, readKind, claimKind, releaseKind}
)

// Capabilities is the bus's capabilities, for an embedder's kinds and projections.
var Capabilities = struct {
	Authored   *capability.Capability[Authored]
	Addressed  *capability.Capability[Addressed]
	Identified *capability.Capability[Identified]
	Content    *capability.Capability[Content]
	Delivered  *capability.Capability[Delivered]
	Answering  *capability.Capability[Answering]
	Keyed      *capability.Capability[Keyed]
	ReadMark   *capability.Capability[ReadMark]
	Claimed    *capability.Capability[Claimed]
	Released   *capability.Capability[Released]
}{authored, addressed, identified, content, delivered, answering, keyed, readMark, claimed, released}

// Kinds is the bus's kinds, for an embedder's projections to handle. Append them
// through a [Bus], which applies the rules.
var Kinds = struct {
	Message, Join, Leave, Read, Claim, Release *capability.Kind
}{messageKind, joinKind, leaveKind, readKind, claimKind, releaseKind}

// Schema returns the bus's kinds and projections, in slices that are the caller's
// to extend.
func Schema() replay.Schema {
	return replay.Schema{
		Name:        "bus",
		Kinds:       append([]*capability.Kind(nil), kinds...),
		Projections: []*projection.Projection{routes, identity, answers, claims, channels, reads},
	}
}
