package fsm

import (
	"fmt"
	"time"
)

// Topology is what a router needs to know. A router ignores one whose revision
// or epoch is lower than that of the one it holds.
type Topology struct {
	Revision Revision
	Epoch    Epoch
	// Primary is zero while no node is writable, and Reason then says why.
	Primary  Peer
	Reason   string
	Standbys []Peer
	// Drain, unless zero, asks routers to hold new transactions, and to say when the open ones have ended.
	Drain Revision
	// DrainFor is the longest that a drain lasts. A router that has heard nothing by then has lost the monitor, and goes on.
	DrainFor time.Duration
}

// Topology returns the routers' view. There is none while the log may be out
// of date, or knows nothing of the formation: routers then keep their last.
func (f *Formation) Topology() (Topology, bool) {
	t := Topology{Revision: f.Revision, Epoch: f.Reign.Epoch}
	if primary := f.serving(); primary != nil {
		t.Primary = primary.peer()
	} else {
		t.Reason = f.whyNoPrimary()
	}
	if f.Switchover != nil {
		t.Drain, t.DrainFor = f.Switchover.Drain, f.Settings.DrainTimeout+drainMargin
	}
	for i := range f.Nodes {
		if n := &f.Nodes[i]; n.readable() {
			t.Standbys = append(t.Standbys, n.peer())
		}
	}
	return t, f.Recovery == nil && f.Revision > 0
}

// readable keeps a caught-up standby in the topology through an election, so that its readers notice nothing.
func (n *Node) readable() bool {
	return n.Assigned == Secondary || n.WasSecondary
}

func (f *Formation) whyNoPrimary() string {
	switch primary := f.Reign.Primary; {
	case len(f.Nodes) == 0:
		return fmt.Sprintf("formation %s has no nodes", f.Name)
	case !f.founded():
		return fmt.Sprintf("formation %s is being created", f.Name)
	case f.Switchover != nil:
		return fmt.Sprintf("a switchover from %s to %s is under way", primary, f.Switchover.To)
	case f.Election != nil:
		return fmt.Sprintf("%s is no longer the primary, and none has been elected yet (ctl show state says what is missing)", primary)
	default:
		return fmt.Sprintf("%s is being promoted", primary)
	}
}

// FenceRequest names an old primary that nothing is yet known to have stopped.
type FenceRequest struct {
	Election Revision
	Node     Peer
}

// AwaitsFence reports whether a candidate is ready, and waits only for the old
// primary to be fenced. That is the time to run the operator's fence command.
func (f *Formation) AwaitsFence() (FenceRequest, bool) {
	e := f.Election
	if f.Recovery != nil || e == nil || e.Fence != unfenced || e.Round == nil || f.node(e.Round.Candidate).Reported != StopReplication {
		return FenceRequest{}, false
	}
	return FenceRequest{Election: e.Started, Node: f.node(f.Reign.Primary).peer()}, true
}
