package fsm

import (
	"slices"
	"strings"
	"time"
)

// FormationID tells a formation from another of the same name under another monitor.
type FormationID string

// NodeKey is drawn at random by a keeper on its first run, and tells it from
// another that uses the same name. It is no secret.
type NodeKey string

// Formation is one primary with its standbys, as the log knows it. The zero
// value is a formation that nobody has joined. Treat it as immutable.
type Formation struct {
	Name     FormationName `json:"name"`
	ID       FormationID   `json:"id"`
	Revision Revision      `json:"revision"`
	Settings Settings      `json:"settings"`
	Cluster  Cluster       `json:"cluster"`

	Nodes     []Node    `json:"nodes"`
	NodesEver int       `json:"nodes_ever"`
	Dropped   []NodeKey `json:"dropped,omitempty"`
	// Admitted lists the hosts that nodes, monitors and routers connect from.
	Admitted []string `json:"admitted,omitempty"`

	Reign      Reign       `json:"reign"`
	Switchover *Switchover `json:"switchover,omitempty"`
	Election   *Election   `json:"election,omitempty"`
	// Streak counts the failovers since the formation was last whole.
	Streak int `json:"streak,omitempty"`
	// LeaseChanged is the revision that gave the primary's lease its present terms.
	LeaseChanged Revision `json:"lease_changed,omitempty"`
	// Recovery is set while the log may be older than what the keepers have acted on.
	Recovery *Recovery `json:"recovery,omitempty"`
}

// Cluster is the PostgreSQL cluster of which every node holds a copy.
type Cluster struct {
	Database string `json:"database"`
	// SystemID and MajorVersion are zero until the first node is writable.
	SystemID     SystemID `json:"system_id,string"`
	MajorVersion int      `json:"major_version"`
}

// Node is one PostgreSQL server and its keeper.
type Node struct {
	Name NodeName `json:"name"`
	Key  NodeKey  `json:"key"`
	// FormerKey's keeper was replaced by one with no data. It may come back until that one has caught up.
	FormerKey         NodeKey  `json:"former_key,omitempty"`
	Slot              SlotName `json:"slot"`
	Address           Address  `json:"address"`
	CandidatePriority int      `json:"candidate_priority"`
	ReplicationQuorum bool     `json:"replication_quorum"`

	Assigned   State    `json:"assigned"`
	AssignedAt Revision `json:"assigned_at"`
	Reported   State    `json:"reported"`
	// Position is where the node stood when it reported that state.
	Position Position `json:"position"`
	// Seasoned is set once the node has been a primary or a caught-up standby.
	Seasoned bool `json:"seasoned,omitempty"`
	// WasSecondary is set while a node that was caught up takes part in an election.
	WasSecondary bool   `json:"was_secondary,omitempty"`
	Leaving      Intent `json:"leaving,omitempty"`
}

// Intent is why an operator takes a node out of service. It is empty for one that stays.
type Intent string

const (
	staying        Intent = ""
	forMaintenance Intent = "maintenance"
	forGood        Intent = "drop"
)

// Reign is the latest grant of the baton. It outlasts the primary's loss, until the next grant.
type Reign struct {
	Epoch     Epoch     `json:"epoch"`
	Primary   NodeName  `json:"primary"`
	Timeline  Timeline  `json:"timeline"`
	GrantedAt time.Time `json:"granted_at"`
	// Chosen is the revision from which standbys were to follow this primary.
	Chosen Revision `json:"chosen"`
	// Writable is set once the primary has said that it is.
	Writable bool   `json:"writable"`
	Quorum   Quorum `json:"quorum"`
	// Wanted is what the primary is told to enforce. Quorum is never stronger.
	Wanted   Sync     `json:"wanted"`
	WantedAt Revision `json:"wanted_at"`
	// Waived lets a forced primary go on with too few standbys, until enough are back.
	Waived bool `json:"waived,omitempty"`
}

func (f *Formation) node(name NodeName) *Node {
	for i := range f.Nodes {
		if f.Nodes[i].Name == name {
			return &f.Nodes[i]
		}
	}
	return nil
}

// lookUp finds a node by a name that a user typed.
func (f *Formation) lookUp(name NodeName) *Node {
	return f.find(func(n *Node) bool { return strings.EqualFold(string(n.Name), string(name)) })
}

func (f *Formation) find(match func(*Node) bool) *Node {
	for i := range f.Nodes {
		if match(&f.Nodes[i]) {
			return &f.Nodes[i]
		}
	}
	return nil
}

func (f *Formation) names(match func(*Node) bool) (names NodeSet) {
	for i := range f.Nodes {
		if match(&f.Nodes[i]) {
			names = append(names, f.Nodes[i].Name)
		}
	}
	slices.Sort(names)
	return names
}

// standbys names the matching nodes other than the primary of the latest reign.
func (f *Formation) standbys(match func(*Node) bool) NodeSet {
	return f.names(func(n *Node) bool { return n.Name != f.Reign.Primary && match(n) })
}

func anyNode(*Node) bool { return true }

func (f *Formation) founded() bool { return f.Cluster.SystemID != 0 }

// reigning returns the node that holds the baton, or nil.
func (f *Formation) reigning() *Node {
	if n := f.node(f.Reign.Primary); n != nil && n.Assigned.Writable() {
		return n
	}
	return nil
}

// serving returns the node that holds the baton and has become writable, or nil.
func (f *Formation) serving() *Node {
	if !f.Reign.Writable {
		return nil
	}
	return f.reigning()
}

// whole reports whether every node in service has settled in a lasting state.
func (f *Formation) whole() bool {
	return f.serving() != nil && f.find(func(n *Node) bool {
		lasting := n.Assigned == Single || n.Assigned == Primary || n.Assigned == Secondary || n.Assigned == Maintenance
		return !lasting || n.Reported != n.Assigned
	}) == nil
}

func (n *Node) mayAcknowledge() bool { return n.ReplicationQuorum && n.Leaving == staying }

func (n *Node) mayLead() bool { return n.CandidatePriority > 0 && n.Leaving == staying }

func (n *Node) inStep() bool { return n.Assigned == Secondary || n.Assigned == JoinSecondary }

// following reports whether the node is meant to stream from the primary.
func (n *Node) following() bool {
	return n.inStep() || n.Assigned == CatchingUp || n.Assigned == PrepareMaintenance
}
