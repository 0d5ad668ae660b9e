package fsm

import (
	"slices"
	"time"
)

// Assignment is all that one keeper needs to know. A keeper ignores one whose
// revision or epoch is lower than that of the one it holds.
type Assignment struct {
	Formation   FormationName `json:"formation"`
	FormationID FormationID   `json:"formation_id"`
	Revision    Revision      `json:"revision"`
	Epoch       Epoch         `json:"epoch"`
	Node        NodeName      `json:"node"`
	Slot        SlotName      `json:"slot"`
	State       State         `json:"state"`

	Cluster  Cluster  `json:"cluster"`
	Peers    []Peer   `json:"peers"`
	Admitted []string `json:"admitted"`
	Sync     Sync     `json:"sync"`

	// Upstream is zero for a node that must stream from nobody.
	Upstream Upstream `json:"upstream"`
	// MayRebuild allows a rewind or a clone: no promise rests on this node's data.
	MayRebuild bool `json:"may_rebuild"`

	// The rest is for the holder of the baton.

	// Timeline is the one that its promotion must create.
	Timeline Timeline `json:"timeline"`
	Lease    Lease    `json:"lease"`
	// Confirm, unless zero, asks for proof that Sync is in force.
	Confirm Revision `json:"confirm"`
	// Checkpoint, unless zero, asks for one, so that a shutdown will be quick.
	Checkpoint Revision `json:"checkpoint"`
}

// Peer is another node of the formation.
type Peer struct {
	Name    NodeName `json:"name"`
	Slot    SlotName `json:"slot"`
	Address Address  `json:"address"`
}

// Upstream is the node to stream from.
type Upstream struct {
	Peer
	// Chosen changes whenever a follower has to check again that it has not diverged.
	Chosen Revision `json:"chosen"`
	// Position is one that the upstream has reached. A server at its address that has not is not to be trusted yet.
	Position Position `json:"position"`
}

// Lease says when a primary that has lost the monitor must stop: Timeout after
// it last heard the monitor, or Need of Watch, whichever is later. With Need at
// 0 nothing can replace it, and it never stops.
type Lease struct {
	Timeout time.Duration `json:"timeout"`
	Watch   NodeSet       `json:"watch"`
	Need    int           `json:"need"`
}

func (l Lease) equal(other Lease) bool {
	return l.Timeout == other.Timeout && l.Need == other.Need && slices.Equal(l.Watch, other.Watch)
}

// Assignment returns the orders of the keeper with the given key. There are
// none for a stranger, nor for anyone while the log may be out of date.
func (f *Formation) Assignment(key NodeKey) (Assignment, bool) {
	a := Assignment{Formation: f.Name, FormationID: f.ID, Revision: f.Revision, Epoch: f.Reign.Epoch, State: Dropped, Sync: blocked()}
	n := f.find(func(n *Node) bool { return n.Key == key })
	if f.Recovery != nil || n == nil {
		return a, f.Recovery == nil && slices.Contains(f.Dropped, key)
	}
	a.Node, a.Slot, a.State, a.Cluster, a.Admitted = n.Name, n.Slot, n.Assigned, f.Cluster, f.Admitted
	a.Peers = make([]Peer, 0, len(f.Nodes)-1)
	for i := range f.Nodes {
		if other := &f.Nodes[i]; other != n && other.Assigned != Dropped {
			a.Peers = append(a.Peers, other.peer())
		}
	}
	f.assignRole(&a, n)
	return a, true
}

func (f *Formation) assignRole(a *Assignment, n *Node) {
	e := f.Election
	switch {
	case n.Assigned.Writable():
		f.assignBaton(a)
	case n.Assigned == Draining:
		a.Sync = f.Reign.Wanted
	case n.Assigned == FastForward:
		a.Upstream, a.MayRebuild = Upstream{f.node(e.Round.Source).peer(), e.Round.Chosen, e.Round.Target}, true
	case n.Assigned == PreparePromotion || n.Assigned == StopReplication:
		if e.Round.Sync.K > 0 {
			a.Sync = e.Round.Sync
		}
	case n.Assigned == JoinSecondary && e != nil:
		a.Upstream = Upstream{f.node(e.Round.Candidate).peer(), e.Round.Chosen, e.Round.Target}
	case n.following():
		a.Upstream = Upstream{f.node(f.Reign.Primary).peer(), f.Reign.Chosen, Position{Timeline: f.Reign.Timeline}}
		a.MayRebuild = n.Assigned == CatchingUp && !f.counted(n)
	}
}

func (f *Formation) assignBaton(a *Assignment) {
	a.Sync, a.Timeline, a.Lease = f.Reign.Wanted, f.Reign.Timeline, f.lease()
	if !f.Reign.Quorum.Equal(f.Reign.Wanted) {
		a.Confirm = f.Reign.WantedAt
	}
	if f.Switchover != nil {
		a.Checkpoint = f.Switchover.Requested
	}
}

func (n *Node) peer() Peer { return Peer{n.Name, n.Slot, n.Address} }

// lease derives the primary's terms from the ways in which it could be replaced.
func (f *Formation) lease() Lease {
	lease, quorum := Lease{Timeout: f.Settings.DemoteTimeout}, f.Reign.Quorum
	// A standby whose loss is logged is no rival, unless the settings accept lost commits.
	rivals := f.standbys(func(n *Node) bool {
		return n.mayLead() && (quorum.K > 0 || n.inStep() || f.Settings.MaxDataLoss > 0)
	})
	switch {
	case len(rivals) == 0:
	case quorum.K > 0:
		lease.Watch, lease.Need = quorum.Members, quorum.K
	default:
		lease.Watch, lease.Need = rivals, len(rivals)
	}
	return lease
}
