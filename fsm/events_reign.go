package fsm

import "fmt"

type batonGranted struct {
	Node     NodeName `json:"node"`
	Epoch    Epoch    `json:"epoch"`
	Timeline Timeline `json:"timeline"`
	Quorum   Quorum   `json:"quorum"`
	Waived   bool     `json:"waived,omitempty"`
}

func (e batonGranted) String() string {
	if e.Timeline == 1 {
		return fmt.Sprintf("%s is to create the cluster, in epoch %d", e.Node, e.Epoch)
	}
	return fmt.Sprintf("%s may become writable, in epoch %d on timeline %d; commits will wait for %s", e.Node, e.Epoch, e.Timeline, e.Quorum.Sync)
}

func (e batonGranted) apply(f *Formation, at Record) {
	chosen := at.Revision
	if f.Election != nil {
		chosen = f.Election.Round.Chosen
	}
	f.Election = nil
	f.Reign = Reign{
		Epoch: e.Epoch, Primary: e.Node, Timeline: e.Timeline, GrantedAt: at.Time, Chosen: chosen,
		Quorum: e.Quorum, Wanted: e.Quorum.Sync, WantedAt: at.Revision, Waived: e.Waived,
	}
}

type primaryWritable struct {
	Node         NodeName `json:"node"`
	Epoch        Epoch    `json:"epoch"`
	SystemID     SystemID `json:"system_id,string"`
	MajorVersion int      `json:"major_version"`
}

func (e primaryWritable) String() string {
	return fmt.Sprintf("%s is the primary of epoch %d, and takes writes", e.Node, e.Epoch)
}

func (e primaryWritable) apply(f *Formation, _ Record) {
	f.Reign.Writable, f.node(e.Node).Seasoned = true, true
	f.Cluster.SystemID, f.Cluster.MajorVersion = e.SystemID, e.MajorVersion
}

type quorumRequested struct {
	Sync Sync `json:"sync"`
}

func (e quorumRequested) String() string {
	if e.Sync.K == 0 {
		return "the primary goes on alone: commits are to wait for no standby"
	}
	return fmt.Sprintf("commits are to wait for %s", e.Sync)
}

// What weakens the quorum counts at once. What strengthens it counts only when confirmed.
func (e quorumRequested) apply(f *Formation, at Record) {
	f.Reign.Wanted, f.Reign.WantedAt = e.Sync, at.Revision
	f.Reign.Quorum.Sync = f.Reign.Quorum.loosened(e.Sync)
}

type quorumConfirmed struct {
	Quorum Quorum `json:"quorum"`
}

func (e quorumConfirmed) String() string {
	return fmt.Sprintf("commits wait for %s, from %s", e.Quorum.Sync, e.Quorum.Floor)
}

func (e quorumConfirmed) apply(f *Formation, _ Record) { f.Reign.Quorum = e.Quorum }

type quorumVoided struct {
	Node NodeName `json:"node"`
}

func (e quorumVoided) String() string {
	return fmt.Sprintf("a setting on %s overrides its quorum, so its commits may wait for no standby", e.Node)
}

func (quorumVoided) apply(f *Formation, at Record) {
	f.Reign.Quorum.Sync, f.Reign.WantedAt = Sync{}, at.Revision
}

type switchoverRequested struct {
	From NodeName `json:"from"`
	To   NodeName `json:"to"`
}

func (e switchoverRequested) String() string {
	return fmt.Sprintf("a switchover from %s to %s starts with a checkpoint", e.From, e.To)
}

func (e switchoverRequested) apply(f *Formation, at Record) {
	f.Switchover = &Switchover{To: e.To, Requested: at.Revision, RequestedAt: at.Time}
}

type routersDraining struct{}

func (routersDraining) String() string {
	return "routers hold new transactions, and let the open ones finish"
}

func (routersDraining) apply(f *Formation, at Record) {
	f.Switchover.Drain, f.Switchover.DrainAt = at.Revision, at.Time
}

type switchoverAbandoned struct {
	Why string `json:"why"`
}

func (e switchoverAbandoned) String() string {
	return "the switchover is abandoned, and the primary goes on: " + e.Why
}

func (switchoverAbandoned) apply(f *Formation, _ Record) { f.Switchover = nil }
