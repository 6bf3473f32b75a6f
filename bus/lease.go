package bus

import (
	"fmt"
	"time"
)

// Holder is who holds a resource.
type Holder struct {
	Resource string `json:"resource"`
	Agent    string `json:"holder"`
	// Claim is the seq of the claim, which is its fencing token.
	Claim int64 `json:"claim"`
	// Until is when the lease ends. Zero is never.
	Until time.Time `json:"until,omitzero"`
}

func (h holding) public() Holder {
	holder := Holder{Resource: h.Resource, Agent: h.Owner, Claim: h.Claim}
	if h.Until != nil {
		holder.Until = *h.Until
	}
	return holder
}

func (h holding) ended(now time.Time) bool { return h.Until != nil && !h.Until.After(now) }

func (h Holder) describe() string {
	until := "with no end"
	if !h.Until.IsZero() {
		until = "until " + h.Until.Format(time.RFC3339)
	}
	return fmt.Sprintf("%q is held by %s under claim %d, %s", h.Resource, h.Agent, h.Claim, until)
}
