package fsm

import (
	"fmt"
	"slices"
)

type formationCreated struct {
	ID       FormationID `json:"id"`
	Database string      `json:"database"`
	Settings Settings    `json:"settings"`
}

func (e formationCreated) String() string {
	return fmt.Sprintf("the formation is created, with database %q", e.Database)
}

func (e formationCreated) apply(f *Formation, _ Record) {
	f.ID, f.Cluster, f.Settings = e.ID, Cluster{Database: e.Database}, e.Settings
}

type settingChanged struct {
	Node  NodeName `json:"node,omitempty"`
	Key   string   `json:"key"`
	Value string   `json:"value"`
}

func (e settingChanged) String() string {
	if e.Node == "" {
		return fmt.Sprintf("%s is set to %s", e.Key, e.Value)
	}
	return fmt.Sprintf("%s of %s is set to %s", e.Key, e.Node, e.Value)
}

// The value was checked before it was logged, so turning the knob cannot fail.
func (e settingChanged) apply(f *Formation, _ Record) {
	if e.Node == "" {
		_, _ = turn(formationKnobs, &f.Settings, e.Key, e.Value)
	} else {
		_, _ = turn(nodeKnobs, f.node(e.Node), e.Key, e.Value)
	}
}

type hostAdmitted struct {
	Host string `json:"host"`
}

func (e hostAdmitted) String() string { return e.Host + " may connect to the nodes" }

func (e hostAdmitted) apply(f *Formation, _ Record) {
	f.Admitted = newest(f.Admitted, e.Host, maxAdmitted)
}

type nodeRegistered struct {
	Name              NodeName `json:"name"`
	Key               NodeKey  `json:"key"`
	Address           Address  `json:"address"`
	CandidatePriority int      `json:"candidate_priority"`
	ReplicationQuorum bool     `json:"replication_quorum"`
}

func (e nodeRegistered) String() string { return fmt.Sprintf("%s joins, at %s", e.Name, e.Address) }

func (e nodeRegistered) apply(f *Formation, at Record) {
	f.NodesEver++
	f.Nodes = append(f.Nodes, Node{
		Name: e.Name, Key: e.Key, Slot: slotName(f.NodesEver, e.Name), Address: e.Address,
		CandidatePriority: e.CandidatePriority, ReplicationQuorum: e.ReplicationQuorum,
		Assigned: Init, AssignedAt: at.Revision, Reported: Init,
	})
}

// nodeMoved gives a node a new address, or a keeper that has lost its state.
type nodeMoved struct {
	Name    NodeName `json:"name"`
	Key     NodeKey  `json:"key"`
	Address Address  `json:"address"`
	// Empty says that a new keeper has come with no data.
	Empty bool `json:"empty,omitempty"`
}

func (e nodeMoved) String() string {
	if e.Empty {
		return fmt.Sprintf("%s is back, at %s, with a new keeper and an empty data directory", e.Name, e.Address)
	}
	return fmt.Sprintf("%s is back, at %s", e.Name, e.Address)
}

func (e nodeMoved) apply(f *Formation, _ Record) {
	n := f.node(e.Name)
	switch {
	case e.Key == n.Key:
	case e.Key == n.FormerKey:
		n.FormerKey = ""
		f.dismiss(n.Key)
	case e.Empty && n.FormerKey == "":
		n.FormerKey = n.Key
	default:
		f.dismiss(n.Key)
	}
	n.Key, n.Address = e.Key, e.Address
}

// dismiss has a keeper told, whenever it reports, that it is dropped.
func (f *Formation) dismiss(key NodeKey) {
	if key != "" {
		f.Dropped = newest(f.Dropped, key, maxDropped)
	}
}

type nodeLeaving struct {
	Name   NodeName `json:"name"`
	Intent Intent   `json:"intent"`
}

func (e nodeLeaving) String() string {
	switch e.Intent {
	case forGood:
		return fmt.Sprintf("%s is to be dropped", e.Name)
	case forMaintenance:
		return fmt.Sprintf("%s is to go into maintenance", e.Name)
	default:
		return fmt.Sprintf("%s is to come back from maintenance", e.Name)
	}
}

func (e nodeLeaving) apply(f *Formation, _ Record) { f.node(e.Name).Leaving = e.Intent }

type nodeRemoved struct {
	Name NodeName `json:"name"`
}

func (e nodeRemoved) String() string {
	return fmt.Sprintf("%s has left the formation; its data directory is untouched", e.Name)
}

func (e nodeRemoved) apply(f *Formation, _ Record) {
	f.dismiss(f.node(e.Name).Key)
	f.dismiss(f.node(e.Name).FormerKey)
	f.Nodes = slices.DeleteFunc(f.Nodes, func(n Node) bool { return n.Name == e.Name })
	if len(f.Nodes) == 0 {
		// The epoch stays, because routers ignore a lower one.
		*f = Formation{ID: f.ID, Settings: f.Settings, NodesEver: f.NodesEver, Dropped: f.Dropped, Reign: Reign{Epoch: f.Reign.Epoch}}
	}
}

type stateAssigned struct {
	Node NodeName `json:"node"`
	From State    `json:"from"`
	To   State    `json:"to"`
	Why  string   `json:"why,omitempty"`
}

func (e stateAssigned) String() string {
	if e.Why == "" {
		return fmt.Sprintf("%s: %s -> %s", e.Node, e.From, e.To)
	}
	return fmt.Sprintf("%s: %s -> %s (%s)", e.Node, e.From, e.To, e.Why)
}

func (e stateAssigned) apply(f *Formation, at Record) {
	n := f.node(e.Node)
	n.WasSecondary = e.To.Electing() && n.readable()
	n.Seasoned = n.Seasoned || e.To == Secondary
	n.Assigned, n.AssignedAt = e.To, at.Revision
	if e.To == Secondary || e.To == JoinSecondary || e.To.Writable() {
		// Commits may now rest on this keeper's data, which the former one's lacks.
		f.dismiss(n.FormerKey)
		n.FormerKey = ""
	}
	if f.Reign.Waived && e.To == Secondary {
		f.Reign.Waived = len(f.names(func(n *Node) bool { return n.Assigned == Secondary && n.mayAcknowledge() })) < f.numberSyncStandbys()
	}
	if e.To == Draining {
		f.Switchover.StoppingAt = at.Time
	}
}

type stateReported struct {
	Node     NodeName `json:"node"`
	State    State    `json:"state"`
	Position Position `json:"position"`
}

func (e stateReported) String() string {
	if !e.Position.Known() {
		return fmt.Sprintf("%s reports %s", e.Node, e.State)
	}
	return fmt.Sprintf("%s reports %s at %s", e.Node, e.State, e.Position)
}

func (e stateReported) apply(f *Formation, _ Record) {
	n := f.node(e.Node)
	n.Reported = e.State
	if e.Position.Known() {
		n.Position = e.Position
	}
}
