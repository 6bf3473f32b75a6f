// Package bus is a message bus for coding agents: messages, channels, read marks,
// and leased claims on resources. It is written on refold's public packages, as
// any embedder's would be.
//
// [Open] gives a [Bus], whose methods each run in one transaction and return a
// [Record]. A refusal is a typed error that carries the facts, such as a
// [ConflictError]. Any number of processes may share a bus.
//
// To add kinds or projections of your own, append them to [Schema], open that with
// replay.Open, and pass the store to [New]. Your projections can handle [Kinds] and
// read [Capabilities]. The stock commands still work on the file, and what they
// append reaches your projections at your next write.
//
// # Tables
//
// History is bus_row (seq, kind, at) and these, each keyed by seq. Times are microseconds since 1970, and lists
// are JSON arrays.
//
//	bus_authored   sender                                           every kind
//	bus_addressed  target                                           message, join, leave
//	bus_message    message_id, type                                 message
//	bus_content    body                                             message
//	bus_delivered  recipients, mentions                             message
//	bus_answering  answers                                          some messages
//	bus_keyed      publication_key                                  some messages
//	bus_read_mark  through                                          read
//	bus_claimed    operation_id, resources, until, expired, forced  claim
//	bus_released   resources, claim_seq, forced                     release
//
// These are the projections, with their tables. A key comes before a semicolon.
//
//	routes    sent_source (agent, seq)
//	          received_source (agent, seq)
//	identity  message_identity (seq; message_id, sender)
//	          publication_keys (sender, publication_key; seq)
//	answers   answered_source (original, seq)
//	          awaiting_answer (agent, seq)
//	claims    held_resources (resource; claim_seq, owner, until)
//	          claim_operations (operation_id; seq)
//	channels  channel_members (channel, agent; seq)
//	          channel_activity (channel; messages, last_seq)
//	reads     read_cursors (agent; through)
//
// awaiting_answer has each target or mention of a question, a handoff or an alert, until that agent answers. An
// ended lease stays in held_resources until it is taken or released.
//
// A replay checks what needs no clock: that what expired or was released was held, that a release was allowed, that
// no claim lands on another's resource, and that no key or operation id comes twice.
//
// # Hazards
//
// A lease ends by the clock of whoever claims next, so pass a claim's seq to what
// it protects, as a fencing token. A message's audience is frozen when it is sent.
// Text is the sender's own: escape it before it reaches a terminal.
package bus
