// Package fsm holds the rules of a formation: which node may acknowledge
// writes, and how that right passes from one to the next.
//
// A [Formation] is a fold of events under [Apply]. [Decide] looks at one and at
// what the keepers report, and says which events come next. An operator's
// commands, such as [RequestSwitchover], do the same. [Formation.Assignment]
// and [Formation.Topology] tell keepers and routers what follows for them.
//
// The package does no I/O, reads no clock, starts no goroutine and draws no
// random number: the same inputs always give the same events.
package fsm

//go:generate go test -run TestDiagramIsCurrent -update
