package fsm

import "time"

// Status is a formation as an operator sees it.
type Status struct {
	Formation FormationName
	Revision  Revision
	Epoch     Epoch
	Database  string
	// Primary is empty while no node takes writes.
	Primary NodeName
	Quorum  Sync
	// Changing is set from the start of a switchover or a failover until a primary takes writes again.
	Changing bool
	// Settled is set when there is a writable primary, every other node in
	// service is a caught-up standby, and the quorum is as strong as they allow.
	Settled bool
	// Diagnosis says what is missing and what would force it. It is empty if nothing is in the way.
	Diagnosis []string
	Nodes     []NodeStatus
	Settings  []Setting
}

// NodeStatus is one row of [Status].
type NodeStatus struct {
	Name              NodeName
	Address           Address
	Reported          State
	Assigned          State
	Position          Position
	Lag               Bytes
	CandidatePriority int
	ReplicationQuorum bool
	// Reporting says that the keeper is heard, and Healthy that its PostgreSQL is up as well.
	Reporting bool
	Healthy   bool
	Activity  string
	Problem   string
}

// Status describes the formation now.
func (f *Formation) Status(heard Observations, now time.Time) Status {
	v := view{Formation: *f, heard: heard, now: now}
	s := v.logged()
	for i := range v.Nodes {
		n, row := &v.Nodes[i], &s.Nodes[i]
		r, fresh := v.fresh(n)
		row.Reporting, row.Activity, row.Problem = fresh, r.Activity, r.Problem
		row.Healthy = v.alive(n) && (r.Server == ServerWritable || r.Server == ServerInRecovery)
	}
	s.Settled, s.Diagnosis = v.settled(), v.diagnose()
	return s
}

// LoggedStatus describes the formation from the log alone, as for a past
// revision. A node counts as healthy if it had reached a state in which it serves.
func (f *Formation) LoggedStatus() Status {
	v := view{Formation: *f}
	return v.logged()
}

func (v *view) logged() Status {
	s := Status{
		Formation: v.Name, Revision: v.Revision, Epoch: v.Reign.Epoch, Database: v.Cluster.Database, Quorum: v.Reign.Quorum.Sync,
		Changing: v.Switchover != nil || v.founded() && v.serving() == nil, Settled: v.whole(), Settings: v.listSettings(),
	}
	if primary := v.serving(); primary != nil {
		s.Primary = primary.Name
	}
	for i := range v.Nodes {
		n := &v.Nodes[i]
		serves := n.Assigned.Writable() && n.Reported.Writable() || n.readable()
		s.Nodes = append(s.Nodes, NodeStatus{
			Name: n.Name, Address: n.Address, Reported: n.Reported, Assigned: n.Assigned, Position: v.lastPosition(n), Lag: v.lag(n),
			CandidatePriority: n.CandidatePriority, ReplicationQuorum: n.ReplicationQuorum, Reporting: serves, Healthy: serves,
		})
	}
	return s
}

func (v *view) settled() bool {
	primary, serving := v.primaryReport()
	desired := v.desiredSync()
	if !serving || v.Recovery != nil || v.Switchover != nil || primary.Done < v.Reign.WantedAt ||
		!v.Reign.Quorum.Equal(desired) || !v.Reign.Wanted.Equal(desired) || len(desired.Members) < desired.K {
		return false
	}
	return v.find(func(n *Node) bool {
		switch {
		case n.Leaving != staying:
			return n.Leaving == forGood || n.Assigned != Maintenance
		case n.Name == v.Reign.Primary:
			return !v.reached(n)
		}
		return n.Assigned != Secondary || !v.reached(n) || !v.standing(n) || !v.streaming(n, v.Reign.Chosen) || v.lag(n) > maxSwitchoverLag
	}) == nil
}
