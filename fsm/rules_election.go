package fsm

import "fmt"

// callStandbys has every node that follows anyone leave its upstream, and say where its WAL ends.
func (d *decider) callStandbys() {
	d.eachNode(func(n *Node) {
		if n.following() || n.Assigned.Electing() {
			d.assign(n.Name, ReportLSN, "")
		}
	})
}

// retireOldPrimaries lets a former primary vote, but only after its keeper has seen it stopped.
func (d *decider) retireOldPrimaries() {
	d.eachNode(func(n *Node) {
		waitedOut := d.Election != nil && n.Name == d.Reign.Primary && !d.reached(n)
		switch {
		case n.Assigned == Draining && d.Switchover == nil, n.Assigned == DemoteTimeout && !waitedOut:
			d.noteKeepersWord(n)
			d.assign(n.Name, Demoted, "")
		case n.Assigned == Demoted && d.Election != nil && d.reached(n):
			d.noteKeepersWord(n)
			d.assign(n.Name, ReportLSN, "")
		}
	})
}

func (d *decider) noteKeepersWord(n *Node) {
	if e := d.Election; e != nil && e.Fence == unfenced && n.Name == d.Reign.Primary && d.reached(n) {
		d.emit(primaryFenced{Node: n.Name, Fence: fenceKeeper})
	}
}

// fenceOldPrimary logs the first proof, other than its keeper's word, that the old primary can acknowledge no more.
func (d *decider) fenceOldPrimary() {
	e := d.Election
	if e == nil || e.Fence != unfenced {
		return
	}
	fenced := primaryFenced{Node: d.Reign.Primary}
	detached := d.Reign.Quorum.Members.where(d.detached)
	switch {
	case d.Reign.Quorum.fenced(detached):
		fenced.Fence, fenced.Detached = fenceQuorum, detached
	case d.heard.Fenced == e.Started:
		fenced.Fence = fenceCommand
	case !d.leaseRanOut():
		return
	case e.Lease.Watch.Has(e.Round.Candidate):
		fenced.Fence = fenceTimeout
	case e.Forced:
		fenced.Fence = fenceOperator
	default:
		return
	}
	d.emit(fenced)
}

// detached holds of every state that an election assigns after report_lsn, too.
func (v *view) detached(name NodeName) bool {
	n := v.node(name)
	return n.Assigned.Electing() && (n.Assigned != ReportLSN || v.reached(n))
}

// leaseRanOut goes by the candidate's clock. The old primary last heard from
// the monitor, and from the candidate, before the candidate had left it.
func (v *view) leaseRanOut() bool {
	e := v.Election
	if e.Round == nil {
		return false
	}
	candidate := v.node(e.Round.Candidate)
	return v.prepared(candidate) && v.report(candidate).DetachedFor >= e.Lease.Timeout+leaseMargin
}

// prepared reports whether the candidate has done all that it can before it is granted the baton.
func (v *view) prepared(candidate *Node) bool {
	return candidate.Assigned == StopReplication && v.reached(candidate)
}

// advanceCandidate walks the candidate as far as stop_replication.
func (d *decider) advanceCandidate() {
	if d.Election == nil || d.Election.Round == nil {
		return
	}
	switch candidate := d.node(d.Election.Round.Candidate); {
	case !d.reached(candidate):
	case candidate.Assigned == FastForward:
		d.assign(candidate.Name, PreparePromotion, "")
	case candidate.Assigned == PreparePromotion:
		d.assign(candidate.Name, StopReplication, "")
	}
}

// gatherFollowers attaches the others before the promotion, so that the first commit finds them.
func (d *decider) gatherFollowers() {
	if d.Election == nil || d.Election.Round == nil {
		return
	}
	round := d.Election.Round
	if d.node(round.Candidate).Assigned == FastForward {
		return
	}
	for _, b := range d.ballots() {
		if round.Target.Reaches(b.End) {
			d.assign(b.Node, JoinSecondary, "")
		}
	}
}

// grantBaton is the only place where a standby is allowed to become writable.
func (d *decider) grantBaton() {
	e := d.Election
	if e == nil || e.Round == nil || e.Fence == unfenced {
		return
	}
	candidate := d.node(e.Round.Candidate)
	end := d.report(candidate).EndOfWAL
	if !d.prepared(candidate) || !end.Reaches(e.Round.Target) || !d.followersReady() {
		return
	}
	d.emit(batonGranted{
		Node: candidate.Name, Epoch: d.Reign.Epoch + 1, Timeline: d.nextTimeline(),
		Quorum: Quorum{Sync: e.Round.Sync, Floor: end}, Waived: e.Forced || d.Reign.Waived,
	})
	d.assign(candidate.Name, WaitPrimary, "")
}

// followersReady keeps a commit that never had a quorum out of clients' sight
// until it has one. Standbys beyond the least number are not waited for long,
// and those that can only be rebuilt from a primary not at all.
func (v *view) followersReady() bool {
	round := v.Election.Round
	holders, awaited := v.followers()
	if len(holders) >= round.Sync.K || len(awaited) == 0 {
		return true
	}
	return len(holders) >= v.leastFollowers() && v.overdue(round.ChosenAt, v.Settings.UnhealthyAfter)
}

// followers sorts the candidate's quorum into those that hold its WAL, and those that may yet.
func (v *view) followers() (holders, awaited NodeSet) {
	round := v.Election.Round
	for _, name := range round.Sync.Members {
		n := v.node(name)
		if r := v.report(n); n.Assigned == JoinSecondary && v.streaming(n, round.Chosen) && r.Position.LSN >= round.Target.LSN {
			holders = append(holders, name)
		} else if !r.NeedsRebuild {
			awaited = append(awaited, name)
		}
	}
	return holders, awaited
}

func (v *view) leastFollowers() int {
	if v.Election.Forced {
		return 0
	}
	return v.leastK()
}

// nextTimeline also steps over any that somebody made by promoting a standby by hand.
func (v *view) nextTimeline() Timeline {
	return max(v.Reign.Timeline, v.furthest(v.names(anyNode)).Timeline) + 1
}

// withdrawCandidate is the way out of a round, whichever node fails in it.
func (d *decider) withdrawCandidate() {
	e := d.Election
	if e == nil || e.Round == nil {
		return
	}
	why, blamed := d.roundTrouble()
	if why == "" {
		return
	}
	passed := e.Passed.with(blamed...)
	if len(d.names(func(n *Node) bool { return n.mayLead() && d.standing(n) && !passed.Has(n.Name) })) == 0 {
		passed = blamed // Everyone has had a turn.
	}
	d.emit(candidateWithdrawn{Node: e.Round.Candidate, Why: why, Passed: passed})
	d.callStandbys()
}

// roundTrouble says why the round cannot go on, and which nodes to pass over in the next.
func (v *view) roundTrouble() (why string, blamed NodeSet) {
	e, round := v.Election, v.Election.Round
	candidate, source := v.node(round.Candidate), v.node(round.Source)
	fetching := candidate.Assigned == FastForward
	present := round.Sync.Members.where(func(name NodeName) bool { return !v.silent(v.node(name)) })
	switch {
	case v.silent(candidate) || !fetching && v.alive(candidate) && !v.standing(candidate):
		return "it has failed", NodeSet{candidate.Name}
	case fetching && v.silent(source):
		return fmt.Sprintf("%s, which has the WAL that it lacks, is silent", source.Name), NodeSet{source.Name}
	case len(present) < min(v.leastFollowers(), len(round.Sync.Members)):
		return "too few of its standbys are left", nil
	case !e.Required.Known() && v.couldLoseLess():
		return "a node with more WAL has turned up", nil
	case v.unreachable(candidate):
		return fmt.Sprintf("in %s no WAL has passed between it, at %s, and the others", joinDeadline, candidate.Address), NodeSet{candidate.Name}
	case !v.awaitsFenceOnly(candidate) && v.overdue(round.ChosenAt, roundDeadline):
		return fmt.Sprintf("it was not ready in %s", roundDeadline), NodeSet{source.Name}.with(candidate.Name)
	}
	return "", nil
}

// unreachable gives up early, but only once, on a candidate that has not got through to the nodes that it needs.
func (v *view) unreachable(candidate *Node) bool {
	e := v.Election
	fetching := candidate.Assigned == FastForward && !v.report(candidate).NeedsRebuild
	gathering := e.Round.Source == candidate.Name && !v.followersReady()
	if e.Passed.Has(candidate.Name) || !fetching && !gathering {
		return false
	}
	through := v.find(func(n *Node) bool { return v.streaming(n, e.Round.Chosen) })
	other := v.find(func(n *Node) bool { return n != candidate && n.mayLead() && v.standing(n) && !e.Passed.Has(n.Name) })
	return through == nil && other != nil && v.overdue(e.Round.ChosenAt, joinDeadline)
}

// awaitsFenceOnly exempts the wait for a lease, which has an end of its own, from the round's deadline.
func (v *view) awaitsFenceOnly(candidate *Node) bool {
	return v.prepared(candidate) && v.followersReady() && (v.Election.Fence != unfenced || !v.leaseRanOut())
}

func (v *view) couldLoseLess() bool {
	ballots := v.ballots()
	return len(ballots) > 0 && !v.Election.Round.Target.Reaches(ballots.furthest().End)
}
