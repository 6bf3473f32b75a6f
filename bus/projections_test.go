package bus

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/replay/replaytest"
)

// digests is that of each version. Add a line; never change one that was released.
var digests = []string{
	1: "14fe7cc871a0445d",
}

func TestTheVersionRisesWithTheCode(t *testing.T) {
	digest := fmt.Sprintf("%.8x", sha256.Sum256([]byte(strings.ReplaceAll(stamp.Code, "\r\n", "\n"))))
	if version != len(digests)-1 || digests[version] != digest {
		t.Fatalf("the handlers have changed: set version to %d, and add its digest, %q", len(digests), digest)
	}
}

func history(records ...Record) (stored []capability.Record) {
	for _, r := range records {
		r.Type = cmp.Or(r.Type, Info)
		stored = append(stored, r.stored())
	}
	return stored
}

func TestMessageProjections(t *testing.T) {
	replaytest.Given(t, Schema(), history(
		Record{Kind: "message", From: "ann", To: "#a", ID: "m1", Type: Question, Recipients: []string{"bob", "cy", "di"}, Mentions: []string{"bob", "cy"}, Key: "k"},
	)...).When(history(
		Record{Kind: "message", From: "bob", To: "ann", ID: "m2", Type: Handoff, Recipients: []string{"ann"}, Answers: []int64{1}},
	)...).Then(
		replaytest.Rows(sentSource, agentSeq{"ann", 1}, agentSeq{"bob", 2}),
		replaytest.Rows(receivedSource, agentSeq{"ann", 2}, agentSeq{"bob", 1}, agentSeq{"cy", 1}, agentSeq{"di", 1}),
		replaytest.Rows(identities, messageIdentity{1, "m1", "ann"}, messageIdentity{2, "m2", "bob"}),
		replaytest.Rows(publicationKeys, publication{senderKey{"ann", "k"}, 1}),
		replaytest.Rows(answeredSource, answer{1, 2}),
		replaytest.Rows(awaitingAnswer, agentSeq{"ann", 2}, agentSeq{"cy", 1}),
		replaytest.Rows(channelActivity, activity{"#a", 1, 1}),
	)
}

func TestMembersAndMarks(t *testing.T) {
	replaytest.Given(t, Schema(), history(
		Record{Kind: "join", From: "ann", To: "#a"}, Record{Kind: "join", From: "bob", To: "#a"}, Record{Kind: "read", From: "ann", Through: 2},
	)...).When(history(
		Record{Kind: "join", From: "ann", To: "#a"}, Record{Kind: "leave", From: "bob", To: "#a"}, Record{Kind: "leave", From: "bob", To: "#a"}, Record{Kind: "read", From: "ann", Through: 1},
	)...).Then(replaytest.Rows(channelMembers, member{channelAgent{"#a", "ann"}, 1}), replaytest.Rows(readCursors, readCursor{"ann", 2}))
}

func TestAReplayChecksClaimsWithNoClock(t *testing.T) {
	past, r := time.Unix(1, 0), []string{"r"}
	given := history(Record{Kind: "claim", From: "ann", Resources: r, Operation: "op", Until: past}, Record{Kind: "message", From: "ann", To: "bob", Key: "k"})
	replaytest.Given(t, Schema(), given...).When(history(Record{Kind: "claim", From: "bob", Resources: r, Operation: "next", Expired: r})...).
		Then(replaytest.Rows(heldResources, holding{"r", 3, "bob", nil}), replaytest.Rows(claimOperations, operation{"op", 1}, operation{"next", 3}))
	for says, breach := range map[string]Record{
		"wait, ask the holder":        {Kind: "claim", From: "bob", Resources: r},
		`nobody holds "s"`:            {Kind: "claim", From: "bob", Resources: []string{"s"}, Expired: []string{"s"}},
		"only its holder":             {Kind: "release", From: "bob", Resources: r},
		"not under the claim named":   {Kind: "release", From: "ann", Resources: r, Claim: 2},
		`duplicate key operation_id=`: {Kind: "claim", From: "ann", Resources: r, Operation: "op"},
		`duplicate key sender="ann"`:  {Kind: "message", From: "ann", To: "bob", Key: "k"},
	} {
		_ = replaytest.Given(t, Schema(), given...).When(history(breach)...).ThenRefused(says, replaytest.Rows(heldResources, holding{"r", 1, "ann", &past}))
	}
}
