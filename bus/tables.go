package bus

import (
	"time"

	"github.com/refold/refold/typedtable"
)

type (
	agentSeq struct {
		Agent string `db:"agent,key"`
		Seq   int64  `db:"seq,key"`
	}
	messageIdentity struct {
		Seq    int64  `db:"seq,key"`
		ID     string `db:"message_id,index"`
		Sender string `db:"sender"`
	}
	senderKey struct {
		Sender string `db:"sender,key"`
		Key    string `db:"publication_key,key"`
	}
	publication struct {
		senderKey
		Seq int64 `db:"seq"`
	}
	answer struct {
		Original int64 `db:"original,key"`
		Seq      int64 `db:"seq,key"`
	}
	holding struct {
		Resource string     `db:"resource,key"`
		Claim    int64      `db:"claim_seq"`
		Owner    string     `db:"owner"`
		Until    *time.Time `db:"until"`
	}
	operation struct {
		ID  string `db:"operation_id,key"`
		Seq int64  `db:"seq"`
	}
	channelAgent struct {
		Channel string `db:"channel,key"`
		Agent   string `db:"agent,key"`
	}
	member struct {
		channelAgent
		Seq int64 `db:"seq"`
	}
	activity struct {
		Channel  string `db:"channel,key"`
		Messages int64  `db:"messages"`
		LastSeq  int64  `db:"last_seq"`
	}
	readCursor struct {
		Agent   string `db:"agent,key"`
		Through int64  `db:"through"`
	}
)

var (
	sentSource      = typedtable.New[agentSeq, agentSeq]("sent_source")
	receivedSource  = typedtable.New[agentSeq, agentSeq]("received_source")
	identities      = typedtable.New[int64, messageIdentity]("message_identity")
	publicationKeys = typedtable.New[senderKey, publication]("publication_keys")
	answeredSource  = typedtable.New[answer, answer]("answered_source")
	awaitingAnswer  = typedtable.New[agentSeq, agentSeq]("awaiting_answer")
	heldResources   = typedtable.New[string, holding]("held_resources")
	claimOperations = typedtable.New[string, operation]("claim_operations")
	channelMembers  = typedtable.New[channelAgent, member]("channel_members")
	channelActivity = typedtable.New[string, activity]("channel_activity")
	readCursors     = typedtable.New[string, readCursor]("read_cursors")
)

// These are two of history's own tables, for the reads that a query of records cannot make.
type (
	header struct {
		Seq int64     `db:"seq,key"`
		At  time.Time `db:"at"`
	}
	authorship struct {
		Seq    int64  `db:"seq,key"`
		Sender string `db:"sender"`
	}
)

var (
	headers     = typedtable.New[int64, header]("bus_row")
	authorships = typedtable.New[int64, authorship]("bus_authored")
)
