package bus

import (
	"cmp"
	"slices"
	"strings"

	"github.com/google/uuid"
)

// normalise checks and tidies what needs no database, and generates missing ids.
// A list that was left out stays nil, for decide to fill in.
func (r *Record) normalise() (err error) {
	r.From, err = agentName("from", r.From)
	if err != nil {
		return err
	}
	switch r.Kind {
	case "message":
		return r.normaliseMessage()
	case "join", "leave":
		r.To, err = channelName("to", r.To)
		return err
	case "read":
		if r.Through < 0 {
			return invalid("through", "%d is negative; give a seq", r.Through)
		}
		return nil
	}
	r.Resources, err = each("resources", r.Resources, resourceName)
	if err != nil {
		return err
	}
	switch n := len(r.Resources); {
	case n == 0:
		return invalid("resources", "a %s needs at least one resource", r.Kind)
	case r.Kind == "release" && r.Claim < 0:
		return invalid("claim", "%d is negative; give a claim's seq", r.Claim)
	case r.Kind == "release":
		return nil
	case n > maxResources:
		return invalid("resources", "there are %d, over the limit of 32 resources in a claim", n)
	}
	r.Expired, err = each("expired", r.Expired, resourceName)
	if err != nil {
		return err
	}
	return identify("operation", &r.Operation)
}

func (r *Record) normaliseMessage() (err error) {
	r.To, err = targetName("to", r.To)
	if err != nil {
		return err
	}
	r.Type, err = cmp.Or(r.Type, Info).normal()
	if err != nil {
		return err
	}
	r.Recipients, err = each("recipients", r.Recipients, agentName)
	if err != nil {
		return err
	}
	r.Mentions, err = each("mentions", r.Mentions, agentName)
	if err != nil {
		return err
	}
	r.Answers = distinct(slices.Clone(r.Answers))
	if len(r.Answers) == 0 {
		r.Answers = nil
	}
	return cmp.Or(checkText("text", r.Text, maxText, "16 MiB of text"), checkID("key", r.Key), identify("id", &r.ID))
}

func (t Type) normal() (Type, error) {
	switch normal := Type(strings.ToLower(strings.TrimSpace(string(t)))); normal {
	case Info, Question, Ack, Handoff, Alert:
		return normal, nil
	}
	return "", invalid("type", "%.40q is not one of info, question, ack, handoff and alert", t)
}

// identify checks an id, or generates a time-ordered one.
func identify(field string, id *string) error {
	if *id != "" {
		return checkID(field, *id)
	}
	generated, err := uuid.NewV7()
	*id = generated.String()
	return err
}
