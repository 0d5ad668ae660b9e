package fsm

import (
	"fmt"
	"time"
)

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

func (v *view) diagnose() []string {
	switch {
	case len(v.Nodes) == 0:
		return nil
	case v.Recovery != nil:
		return []string{
			fmt.Sprintf("the monitor's log was lost or restored: nothing is decided until it hears from %s, who may know of a later promotion", v.unheard()),
			"start those keepers, or if they are gone for good: " + v.ctl("recover formation"),
		}
	case !v.founded():
		return v.diagnoseFounding()
	case v.Election != nil:
		return v.diagnoseElection()
	}
	if loss, suspected := v.suspicion(); suspected {
		return v.diagnoseSuspicion(loss)
	}
	return v.diagnoseReign()
}

func (v *view) diagnoseFounding() []string {
	if founder := v.reigning(); founder != nil {
		return []string{fmt.Sprintf("%s is creating the cluster", founder.Name)}
	}
	return []string{"the cluster is created by the first node whose candidate-priority is above 0, and none is up"}
}

func (v *view) diagnoseElection() []string {
	if obstacle := v.electionObstacle(); obstacle != "" {
		return v.stuck("no primary can be elected: " + obstacle)
	}
	if _, waiting := v.AwaitsFence(); waiting {
		return []string{fmt.Sprintf("%s is ready, and waits until %s has stopped or its demote-timeout of %s has run out",
			v.Election.Round.Candidate, v.Reign.Primary, v.Election.Lease.Timeout)}
	}
	return []string{"a new primary is being elected"}
}

func (v *view) diagnoseSuspicion(loss primaryLost) []string {
	if obstacle := v.obstacle(); obstacle != "" && loss.Cause != causeExited {
		return v.stuck(fmt.Sprintf("%s, but it cannot be replaced: %s", loss, obstacle))
	}
	return []string{
		fmt.Sprintf("%s; after %d failovers in a row, the next waits until this reign is %s old", loss, v.Streak, v.backoff()),
		"to fail over at once: " + v.ctl("perform failover"),
	}
}

func (v *view) stuck(why string) []string {
	absent := v.names(func(n *Node) bool { return !v.standing(n) && n.Leaving == staying })
	if len(v.names(func(n *Node) bool { return n.mayLead() && v.standing(n) })) == 0 {
		return []string{why, fmt.Sprintf("bring back %s", absent)}
	}
	return []string{why, fmt.Sprintf("bring back %s, or accept that commits may be lost: %s", absent, v.forceCommand())}
}

func (v *view) diagnoseReign() (findings []string) {
	primary, wanted := v.node(v.Reign.Primary), v.Reign.Wanted
	if v.silent(primary) {
		return []string{fmt.Sprintf("the keeper of %s is silent; it stays the primary for as long as no standby says that it cannot reach it", primary.Name)}
	}
	present, absent := v.acknowledgers(), v.standbys(func(n *Node) bool { return n.mayAcknowledge() && !n.inStep() })
	switch {
	case len(present) < wanted.K:
		findings = append(findings,
			fmt.Sprintf("commits are waiting: each needs %d of the standbys, and the primary hears from %s", wanted.K, present),
			fmt.Sprintf("bring back %s, or go on with fewer copies: %s", absent, v.ctl(fmt.Sprint("set formation number-sync-standbys ", len(present)))))
	case wanted.K == 0 && len(v.Nodes) > 1 && v.Settings.MaxDataLoss == 0:
		findings = append(findings, fmt.Sprintf("%s acknowledges commits with no standby, so it would not be replaced if it failed", primary.Name))
	}
	return findings
}
