package bus

import (
	"slices"
	"strings"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/projection"
)

var routes = projection.New("routes", stamp, func(p *projection.Plan) {
	author, audience := projection.Read(p, authored), projection.Read(p, delivered)
	sent, received := projection.Emit(p, sentSource), projection.Emit(p, receivedSource)
	p.On(messageKind, func(h capability.Header) error {
		sent.Add(agentSeq{author.Row().Sender, h.Seq})
		for _, agent := range audience.Row().Recipients {
			received.Add(agentSeq{agent, h.Seq})
		}
		return nil
	})
})

var identity = projection.New("identity", stamp, func(p *projection.Plan) {
	author, message, key := projection.Read(p, authored), projection.Read(p, identified), projection.Read(p, keyed)
	ids, keys := projection.Emit(p, identities), projection.Emit(p, publicationKeys)
	p.On(messageKind, func(h capability.Header) error {
		sender := author.Row().Sender
		ids.Add(messageIdentity{h.Seq, message.Row().ID, sender})
		if k, found := key.Lookup(); found {
			keys.Add(publication{senderKey{sender, k.Key}, h.Seq})
		}
		return nil
	})
})

var answers = projection.New("answers", stamp, func(p *projection.Plan) {
	author, address, message := projection.Read(p, authored), projection.Read(p, addressed), projection.Read(p, identified)
	audience, reply := projection.Read(p, delivered), projection.Read(p, answering)
	answered, awaiting := projection.Emit(p, answeredSource), projection.Keep(p, awaitingAnswer)
	p.On(messageKind, func(h capability.Header) error {
		replied, _ := reply.Lookup()
		for _, original := range replied.Answers {
			answered.Add(answer{original, h.Seq})
			awaiting.Delete(agentSeq{author.Row().Sender, original})
		}
		if t := message.Row().Type; t != Question && t != Handoff && t != Alert {
			return nil
		}
		to, target := audience.Row(), address.Row().Target
		for _, agent := range to.Recipients {
			if agent == target || slices.Contains(to.Mentions, agent) {
				awaiting.Put(agentSeq{agent, h.Seq})
			}
		}
		return nil
	})
})

var claims = projection.New("claims", stamp, func(p *projection.Plan) {
	author, claim, release := projection.Read(p, authored), projection.Read(p, claimed), projection.Read(p, released)
	held, operations := projection.Keep(p, heldResources), projection.Emit(p, claimOperations)
	move := func(t transfer) error {
		leave, arrive, err := t.settle(held.Get)
		for _, resource := range leave {
			held.Delete(resource)
		}
		for _, h := range arrive {
			held.Put(h)
		}
		return err
	}
	p.On(claimKind, func(h capability.Header) error {
		c := claim.Row()
		operations.Add(operation{c.Operation, h.Seq})
		return move(c.transfer(author.Row().Sender, h.Seq))
	})
	p.On(releaseKind, func(capability.Header) error { return move(release.Row().transfer(author.Row().Sender)) })
})

var channels = projection.New("channels", stamp, func(p *projection.Plan) {
	author, address := projection.Read(p, authored), projection.Read(p, addressed)
	members, active := projection.Keep(p, channelMembers), projection.Keep(p, channelActivity)
	p.On(joinKind, func(h capability.Header) error {
		key := channelAgent{address.Row().Target, author.Row().Sender}
		if _, found := members.Get(key); !found {
			members.Put(member{key, h.Seq})
		}
		return nil
	})
	p.On(leaveKind, func(capability.Header) error {
		members.Delete(channelAgent{address.Row().Target, author.Row().Sender})
		return nil
	})
	p.On(messageKind, func(h capability.Header) error {
		if target := address.Row().Target; isChannel(target) {
			was, _ := active.Get(target)
			active.Put(activity{target, was.Messages + 1, h.Seq})
		}
		return nil
	})
})

var reads = projection.New("reads", stamp, func(p *projection.Plan) {
	author, mark := projection.Read(p, authored), projection.Read(p, readMark)
	cursors := projection.Keep(p, readCursors)
	p.On(readKind, func(capability.Header) error {
		agent := author.Row().Sender
		was, _ := cursors.Get(agent)
		cursors.Put(readCursor{agent, max(was.Through, mark.Row().Through)})
		return nil
	})
})

func isChannel(name string) bool { return strings.HasPrefix(name, "#") }
