package fsm

import (
	"fmt"
	"time"
)

// detectLoss starts an election. A primary that is only suspected is left alone
// unless it can be replaced: its standbys' leaving would end it for certain.
func (d *decider) detectLoss() {
	loss, suspected := d.suspicion()
	if !suspected || loss.Cause != causeExited && d.obstacle() != "" || !d.after(d.Reign.GrantedAt, d.backoff()) {
		return
	}
	d.depose(loss)
}

func (d *decider) depose(loss primaryLost) {
	primary := d.node(loss.Node)
	loss.LastSeen = d.positionUnderLease(primary)
	d.emit(loss)
	if _, fresh := d.fresh(primary); fresh {
		d.assign(primary.Name, Demoted, "")
	} else {
		d.assign(primary.Name, DemoteTimeout, "")
	}
	d.callStandbys()
}

// suspicion returns the evidence, if there is any, that the primary cannot serve.
func (v *view) suspicion() (primaryLost, bool) {
	primary := v.reigning()
	if primary == nil || !v.founded() {
		return primaryLost{}, false
	}
	loss, r, witnesses := primaryLost{Node: primary.Name}, v.report(primary), v.witnesses()
	switch {
	case r.Abdicated == v.Reign.Epoch:
		loss.Cause = causeExited
	case v.silent(primary) && v.outOfReach(witnesses):
		loss.Cause, loss.For, loss.Witnesses = causeSilent, v.now.Sub(v.quietSince(primary)), witnesses
	case v.cutOff(witnesses):
		loss.Cause, loss.Witnesses = causeCutOff, witnesses
	case r.StalledFor >= v.Settings.StallAfter:
		loss.Cause, loss.For = causeStalled, r.StalledFor
	case !v.Reign.Writable && v.overdue(v.Reign.GrantedAt, roundDeadline):
		loss.Cause, loss.For = causeNotPromoted, v.now.Sub(v.Reign.GrantedAt)
	}
	return loss, loss.Cause != ""
}

// witnesses names the standbys that say they cannot reach the primary.
func (v *view) witnesses() NodeSet {
	return v.standbys(func(n *Node) bool {
		r := v.report(n)
		return r.Upstream == v.Reign.Chosen && r.UpstreamSilentFor >= v.Settings.UnhealthyAfter
	})
}

// outOfReach reports whether the witnesses outweigh whoever can still reach the primary.
func (v *view) outOfReach(witnesses NodeSet) bool {
	if len(witnesses) == 0 {
		return false
	}
	others := v.standbys(func(n *Node) bool { return n.following() && !witnesses.Has(n.Name) && !v.silent(n) })
	return len(others) == 0 || v.Reign.Quorum.fenced(witnesses)
}

// cutOff needs both sides to agree. A primary that may go on alone does that instead.
func (v *view) cutOff(witnesses NodeSet) bool {
	primary, serving := v.primaryReport()
	if !serving || len(witnesses) == 0 || v.leastK() == 0 {
		return false
	}
	missed := witnesses.where(func(name NodeName) bool { return primary.standby(name).OverdueFor >= v.Settings.UnhealthyAfter })
	return len(missed) > 0 && v.Reign.Quorum.fenced(missed)
}

// obstacle says why the standbys could not replace the primary without its help. It is empty if they could.
func (v *view) obstacle() string {
	ready := v.standbys(func(n *Node) bool { return n.following() && v.standing(n) })
	candidates := ready.where(func(name NodeName) bool { return v.node(name).mayLead() })
	primary, quorum := v.node(v.Reign.Primary), v.Reign.Quorum
	switch {
	case len(candidates) == 0:
		return "no standby that may lead is up"
	case quorum.K == 0 && !v.withinLossLimit(v.positionUnderLease(primary), v.furthest(ready)):
		return fmt.Sprintf("%s acknowledged commits with no standby, so only it is sure to hold them all", primary.Name)
	case quorum.K > 0 && !quorum.fenced(ready):
		return v.missingMembers(ready)
	case quorum.K > 0 && !v.furthestReceived(ready).Reaches(quorum.Floor):
		return fmt.Sprintf("no standby that is up has reached %s", quorum.Floor)
	}
	return v.missingFollowers(candidates, v.standbys(v.couldFollow))
}

func (v *view) missingMembers(present NodeSet) string {
	absent := v.Reign.Quorum.Members.without(present...).with(v.Reign.Primary)
	return fmt.Sprintf("acknowledged commits may be on %s alone", absent)
}

// missingFollowers says so unless some candidate would have enough standbys.
func (v *view) missingFollowers(candidates, followers NodeSet) string {
	least := v.leastK()
	if len(candidates.where(func(name NodeName) bool { return len(followers.without(name)) >= least })) > 0 {
		return ""
	}
	absent := v.names(func(n *Node) bool { return n.mayAcknowledge() && !followers.Has(n.Name) })
	return fmt.Sprintf("number-sync-standbys is %d, and a new primary would have too few standbys without %s", least, absent)
}

// couldFollow includes a node that would first have to be rewound or cloned.
func (v *view) couldFollow(n *Node) bool {
	return n.mayAcknowledge() && (v.standing(n) || v.alive(n) && v.report(n).NeedsRebuild)
}

func (v *view) furthest(names NodeSet) (furthest Position) {
	for _, name := range names {
		furthest = later(furthest, v.lastPosition(v.node(name)))
	}
	return furthest
}

// furthestReceived counts WAL that the primary saw flushed, and that a standby has yet to replay.
func (v *view) furthestReceived(names NodeSet) Position {
	furthest, primary := v.furthest(names), v.heard.Keepers[v.node(v.Reign.Primary).Key].Report
	for _, name := range names {
		if flushed := primary.standby(name).Flushed; flushed != 0 {
			furthest = later(furthest, Position{primary.Position.Timeline, flushed})
		}
	}
	return furthest
}

// positionUnderLease is the primary's last known position, provided that it is
// known to hold the present terms of its lease. Otherwise it may never stop.
func (v *view) positionUnderLease(primary *Node) Position {
	r := v.heard.Keepers[primary.Key].Report
	if r.Done < v.LeaseChanged || v.lease().Need == 0 || v.Reign.Quorum.K > 0 {
		return Position{}
	}
	return r.Position
}

func (v *view) withinLossLimit(lastSeen, kept Position) bool {
	limit := v.Settings.MaxDataLoss
	return limit > 0 && lastSeen.Known() && kept.Reaches(v.Reign.Quorum.Floor) && kept.LSN.Behind(lastSeen.LSN) <= limit
}

// backoff is how long a reign must last before the next failover.
func (f *Formation) backoff() time.Duration {
	if f.Streak < freeFailovers {
		return 0
	}
	return min(time.Second<<min(f.Streak-freeFailovers, 8), maxBackoff)
}
