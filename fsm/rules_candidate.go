package fsm

import (
	"cmp"
	"fmt"
	"slices"
)

// A ballot is a node's word, given in this election, that its WAL ends here and that it takes no more from the old primary.
type ballot struct {
	Node     NodeName `json:"node"`
	End      Position `json:"end"`
	Priority int      `json:"priority"`
}

type ballots []ballot

// ballots leaves out a node that was promoted by hand, whose timeline proves
// nothing, unless the failover is forced and there is no other.
func (v *view) ballots() ballots {
	cast := v.allBallots()
	if lawful := cast.where(func(b ballot) bool { return b.End.Timeline <= v.Reign.Timeline }); len(lawful) > 0 || !v.Election.Forced {
		return lawful
	}
	return cast
}

func (v *view) allBallots() (cast ballots) {
	for i := range v.Nodes {
		n := &v.Nodes[i]
		if n.Assigned != ReportLSN || !v.reached(n) || !v.alive(n) {
			continue
		}
		if end := v.report(n).EndOfWAL; end.Known() {
			cast = append(cast, ballot{n.Name, end, n.CandidatePriority})
		}
	}
	return cast
}

func (b ballots) furthest() ballot {
	return slices.MaxFunc(b, func(x, y ballot) int { return x.End.Compare(y.End) })
}

func (b ballots) where(keep func(ballot) bool) ballots {
	return slices.DeleteFunc(slices.Clone(b), func(x ballot) bool { return !keep(x) })
}

func (b ballots) nodes() (names NodeSet) {
	for _, x := range b {
		names = append(names, x.Node)
	}
	slices.Sort(names)
	return names
}

// required returns the lowest position known to hold every acknowledged
// commit: from enough of the quorum, from the old primary itself, or from an earlier round.
func (v *view) required(cast ballots) Position {
	quorum := v.Reign.Quorum
	var ends, proofs []Position
	for _, b := range cast {
		if quorum.Members.Has(b.Node) {
			ends = append(ends, b.End)
		}
		if b.Node == v.Reign.Primary {
			proofs = append(proofs, later(quorum.Floor, b.End))
		}
	}
	if covering, enough := quorum.covering(ends); enough {
		proofs = append(proofs, covering)
	}
	if v.Election.Required.Known() {
		proofs = append(proofs, v.Election.Required)
	}
	if len(proofs) == 0 {
		return Position{}
	}
	return slices.MinFunc(proofs, Position.Compare)
}

func (d *decider) chooseCandidate() {
	if d.Election == nil || d.Election.Round != nil || d.expectsBallots() {
		return
	}
	choice, obstacle := d.choice()
	if obstacle != "" {
		return
	}
	d.emit(choice)
	if choice.Round.Source == choice.Round.Candidate {
		d.assign(choice.Round.Candidate, PreparePromotion, "")
	} else {
		d.assign(choice.Round.Candidate, FastForward, "")
	}
}

// expectsBallots gives standbys that were caught up a moment to answer, since the best candidate may be among them.
func (v *view) expectsBallots() bool {
	late := v.find(func(n *Node) bool { return n.WasSecondary && v.standing(n) && !v.reached(n) })
	return late != nil && !v.overdue(v.Election.GatheringAt, v.Settings.UnhealthyAfter)
}

// choice picks a candidate, or says what is missing.
func (v *view) choice() (candidateChosen, string) {
	cast := v.ballots()
	if strays := v.allBallots(); len(cast) == 0 && len(strays) > 0 {
		return candidateChosen{}, fmt.Sprintf("%s was promoted by hand, and may lack commits that %s acknowledged", strays.nodes(), v.Reign.Primary)
	}
	if len(cast) == 0 {
		return candidateChosen{}, "no node has said where its WAL ends"
	}
	required := v.required(cast)
	if furthest := cast.furthest().End; !required.Known() || !furthest.Reaches(required) || furthest.Timeline > v.Reign.Timeline {
		if obstacle := v.lossObstacle(cast, required); obstacle != "" {
			return candidateChosen{}, obstacle
		}
		required = Position{}
	}
	round, obstacle := v.bestRound(cast, required)
	return candidateChosen{round, cast, required}, obstacle
}

// bestRound would rather do without the old primary and the nodes that were passed over.
func (v *view) bestRound(cast ballots, required Position) (Round, string) {
	untried := cast.where(func(b ballot) bool { return b.Node != v.Reign.Primary && !v.Election.Passed.Has(b.Node) })
	if len(untried) > 0 && required.Known() && untried.furthest().End.Reaches(required) {
		for _, round := range v.nominate(untried, cast) {
			if len(round.Sync.Members) >= v.leastK() {
				return round, ""
			}
		}
	}
	rounds := v.nominate(cast, cast)
	if len(rounds) == 0 {
		return Round{}, fmt.Sprintf("none of %s may lead: each has candidate-priority 0 or is out of service", cast.nodes())
	}
	for _, round := range rounds {
		if v.followerObstacle(round) == "" {
			return round, ""
		}
	}
	return Round{}, v.followerObstacle(rounds[0])
}

// lossObstacle says why commits that may be missing cannot be given up. It is empty if they can.
func (v *view) lossObstacle(cast ballots, required Position) string {
	e, old := v.Election, v.node(v.Reign.Primary)
	switch allowed := e.Forced || v.withinLossLimit(e.LastSeen, cast.furthest().End); {
	case allowed && v.alive(old) && !v.report(old).NeedsRebuild && !v.overdue(e.StartedAt, v.Settings.DemoteTimeout):
		return fmt.Sprintf("%s is restarting, and may yet supply every commit", old.Name)
	case allowed:
		return ""
	case required.Known():
		return fmt.Sprintf("no node that is up has reached %s, as %s may have", required, v.names(anyNode).without(cast.nodes()...))
	default:
		return v.missingMembers(cast.nodes())
	}
}

func (v *view) followerObstacle(round Round) string {
	if v.Election.Forced {
		return ""
	}
	rebuildable := v.names(func(n *Node) bool { return v.couldFollow(n) && v.report(n).NeedsRebuild })
	return v.missingFollowers(NodeSet{round.Candidate}, round.Sync.Members.with(rebuildable...).with(round.Candidate))
}

// nominate gives a round for each candidate of the pool, the best first. The
// old primary may carry on even if its priority is 0.
func (v *view) nominate(pool, cast ballots) (rounds []Round) {
	eligible := pool.where(func(b ballot) bool { return v.node(b.Node).mayLead() || b.Node == v.Reign.Primary })
	slices.SortStableFunc(eligible, func(a, b ballot) int { return v.compareCandidates(b, a) })
	for _, candidate := range eligible {
		source := pool.furthest()
		if candidate.End == source.End {
			source = candidate
		}
		followers := cast.where(func(b ballot) bool {
			return b.Node != candidate.Node && v.node(b.Node).mayAcknowledge() && source.End.Reaches(b.End)
		})
		sync := v.syncWith(followers.nodes(), v.leastFollowers())
		rounds = append(rounds, Round{Candidate: candidate.Node, Source: source.Node, Target: source.End, Sync: sync})
	}
	return rounds
}

func (v *view) compareCandidates(a, b ballot) int {
	e := v.Election
	return cmp.Or(
		prefer(a.Priority > 0, b.Priority > 0),
		prefer(!e.Passed.Has(a.Node), !e.Passed.Has(b.Node)),
		prefer(!v.report(v.node(a.Node)).Overridden, !v.report(v.node(b.Node)).Overridden),
		prefer(a.Node == e.Preferred, b.Node == e.Preferred),
		cmp.Compare(a.Priority, b.Priority),
		a.End.Compare(b.End),
		prefer(a.Node != v.Reign.Primary, b.Node != v.Reign.Primary),
	)
}

func prefer(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	default:
		return -1
	}
}
