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
// # Hazards
//
// A lease ends by the clock of whoever claims next, so pass a claim's seq to what
// it protects, as a fencing token. A message's audience is frozen when it is sent.
// Text is the sender's own: escape it before it reaches a terminal.
package bus
