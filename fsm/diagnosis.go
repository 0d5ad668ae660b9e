package fsm

import "fmt"

// diagnose says what is in the way, and what would get round it.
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
		return v.stuck(fmt.Sprintf("%s. It cannot be replaced: %s", loss, obstacle))
	}
	return []string{
		fmt.Sprintf("%s; after %d failovers in a row, the next waits until this reign is %s old", loss, v.Streak, v.backoff()),
		"to fail over at once: " + v.ctl("perform failover"),
	}
}

// stuck lists the ways forward, the safest first.
func (v *view) stuck(why string) []string {
	findings := []string{why}
	_, serving := v.primaryReport()
	absent := v.names(func(n *Node) bool {
		return !v.standing(n) && n.Leaving == staying && (n.Name != v.Reign.Primary || !serving)
	})
	if len(absent) > 0 {
		findings = append(findings, fmt.Sprintf("bring back %s", absent))
	}
	for _, name := range v.names(func(n *Node) bool { return n.Leaving == forMaintenance }) {
		findings = append(findings, "or end the maintenance: "+v.ctl("disable maintenance --name "+string(name)))
	}
	if v.lacksOnlyStandbys() {
		findings = append(findings, "or go on with fewer copies, and lose nothing: "+v.ctl("set formation number-sync-standbys 0"))
	}
	if len(v.names(func(n *Node) bool { return n.mayLead() && v.standing(n) })) > 0 && (v.Election == nil || !v.Election.Forced) {
		findings = append(findings, "or accept that commits may be lost: "+v.forceCommand())
	}
	return findings
}

func (v *view) lacksOnlyStandbys() bool {
	lenient := *v
	lenient.Settings.NumberSyncStandbys = 0
	return lenient.failoverObstacle() == ""
}

func (v *view) diagnoseReign() []string {
	primary, wanted := v.node(v.Reign.Primary), v.Reign.Wanted
	r := v.report(primary)
	present, absent := v.acknowledgers(), v.standbys(func(n *Node) bool { return n.mayAcknowledge() && !n.inStep() })
	switch {
	case v.silent(primary):
		return v.diagnoseSilence(primary)
	case r.Overridden:
		return []string{fmt.Sprintf("a setting on %s overrides its quorum: until that is removed, it would not be replaced if it failed", primary.Name)}
	case r.Done < v.Reign.WantedAt && r.Problem != "":
		return []string{fmt.Sprintf("commits may be waiting: %s cannot make them wait for %s instead, until its problem is mended", primary.Name, wanted)}
	case len(present) < wanted.K:
		return []string{
			fmt.Sprintf("commits are waiting: each needs %d of the standbys, and the primary hears from %s", wanted.K, present),
			fmt.Sprintf("bring back %s, or go on with fewer copies: %s", absent, v.ctl(fmt.Sprint("set formation number-sync-standbys ", len(present)))),
		}
	case len(v.Nodes) > 1 && len(v.standbys(func(n *Node) bool { return n.CandidatePriority > 0 })) == 0:
		return []string{fmt.Sprintf("every standby has candidate-priority 0, so %s would not be replaced if it failed", primary.Name)}
	case wanted.K == 0 && len(v.Nodes) > 1 && v.Settings.MaxDataLoss == 0:
		return []string{fmt.Sprintf("%s acknowledges commits with no standby, so it would not be replaced if it failed", primary.Name)}
	}
	return nil
}

func (v *view) diagnoseSilence(primary *Node) []string {
	findings := []string{fmt.Sprintf("%s is silent; it stays the primary for as long as no standby says that it cannot reach it", primary.Name)}
	wanted := v.Reign.Wanted
	if lost := wanted.Members.where(func(name NodeName) bool { return !v.streaming(v.node(name), v.Reign.Chosen) }); wanted.fenced(lost) {
		findings = append(findings, fmt.Sprintf("commits may be waiting for %s, and only the keeper of %s can change that: bring back either", wanted, primary.Name))
	}
	return findings
}
