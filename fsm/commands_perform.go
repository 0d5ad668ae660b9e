package fsm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// RequestSwitchover hands the primary's role to the given standby, or to the best one if to is empty.
func RequestSwitchover(f Formation, heard Observations, now time.Time, to NodeName) ([]Event, error) {
	d := newDecider(f, heard, now)
	if err := cmp.Or(d.ready(), d.undisturbed("switch over")); err != nil {
		return nil, err
	}
	fit := d.fitTargets()
	if to == "" && len(fit) == 0 {
		return nil, d.noFitTarget()
	}
	if to == "" {
		to = fit[0].Name
	}
	target, err := d.named(to)
	if err != nil {
		return nil, err
	}
	if target.Name == d.Reign.Primary {
		return nil, refuse(NotNow, "cannot switch over to %s: it is the primary already\n  name a standby, or leave out --to", target.Name)
	}
	if obstacle := d.switchoverObstacle(target); obstacle != "" {
		ways := d.remedy(target)
		if len(fit) > 0 {
			ways += "\n  or choose another:  " + d.ctl("perform switchover --to "+string(fit[0].Name))
		}
		return nil, refuse(NotNow, "cannot switch over to %s: %s%s", target.Name, obstacle, ways)
	}
	d.emit(switchoverRequested{From: d.Reign.Primary, To: target.Name})
	return d.outcome()
}

func (v *view) undisturbed(verb string) error {
	if v.serving() == nil || v.Switchover != nil {
		return refuse(NotNow, "cannot %s now: %s\n  wait for it: %s", verb, v.whyNoPrimary(), v.ctl("wait"))
	}
	return nil
}

// fitTargets lists the standbys that could take over, the best first.
func (v *view) fitTargets() (fit []*Node) {
	for _, name := range v.standbys(func(n *Node) bool { return v.switchoverObstacle(n) == "" }) {
		fit = append(fit, v.node(name))
	}
	slices.SortStableFunc(fit, func(a, b *Node) int {
		return cmp.Or(cmp.Compare(b.CandidatePriority, a.CandidatePriority), cmp.Compare(v.lag(a), v.lag(b)))
	})
	return fit
}

func (v *view) noFitTarget() error {
	var obstacles, ways []string
	for _, name := range v.standbys(anyNode) {
		obstacles, ways = append(obstacles, v.switchoverObstacle(v.node(name))), append(ways, v.remedy(v.node(name)))
	}
	if len(obstacles) == 0 {
		return refuse(NotNow, "cannot switch over: %s has no standby\n  start a keeper on another host, and then: %s", v.Reign.Primary, v.ctl("wait --nodes 2"))
	}
	return refuse(NotNow, "cannot switch over, for no standby is fit: %s%s", strings.Join(slices.Compact(obstacles), "; "), strings.Join(slices.Compact(ways), ""))
}

// remedy is a line that says how to make a standby fit for a switchover.
func (v *view) remedy(target *Node) string {
	switch _, serving := v.primaryReport(); {
	case !serving:
		return "\n  if it is lost:      " + v.ctl("perform failover")
	case target.Leaving == forMaintenance:
		return "\n  bring it back:      " + v.ctl("disable maintenance --name "+string(target.Name))
	case target.CandidatePriority == 0:
		return "\n  let it lead:        " + v.ctl("set node --name "+string(target.Name)+" candidate-priority 50")
	case v.report(target).Problem != "":
		return "\n  see its problem:    " + v.ctl("show state")
	default:
		return "\n  wait for it:        " + v.ctl("wait")
	}
}

// RequestFailover replaces the primary at once, with no checkpoint, drain or
// clean shutdown. If the standbys cannot do that without the primary's help, it
// switches over instead, or refuses, unless allowDataLoss is set: risk then says what the operator is accepting.
func RequestFailover(f Formation, heard Observations, now time.Time, allowDataLoss bool) (events []Event, risk string, err error) {
	d := newDecider(f, heard, now)
	if err := d.ready(); err != nil {
		return nil, "", err
	}
	primary := d.node(d.Reign.Primary)
	if !d.founded() || d.Switchover != nil {
		return nil, "", d.undisturbed("fail over")
	}
	if len(d.standbys(func(n *Node) bool { return n.mayLead() && d.standing(n) })) == 0 && (d.Election == nil || !d.standing(primary)) {
		return nil, "", refuse(NotNow, "cannot fail over: no standby is up, in service and has a candidate-priority above 0\n  see their state: %s", d.ctl("show state"))
	}
	obstacle := d.failoverObstacle()
	if obstacle != "" && !allowDataLoss {
		if len(d.fitTargets()) > 0 && len(d.witnesses()) == 0 {
			events, err = RequestSwitchover(f, heard, now, "")
			return events, "", err
		}
		return nil, "", refuse(NotNow, "cannot fail over safely: %s\n  bring back what is missing, or accept the loss: %s", obstacle, d.forceCommand())
	}
	if e := d.Election; obstacle == "" && allowDataLoss && e != nil && d.after(e.StartedAt, joinDeadline) {
		obstacle = "the election has not ended by itself" // It may be between two rounds that both stall.
	}
	if obstacle != "" {
		risk = d.risk(primary, obstacle)
	}
	if d.Election == nil {
		d.depose(primaryLost{Node: primary.Name, Cause: causeOperator})
	}
	if risk != "" && !d.Election.Forced {
		d.emit(dataLossAllowed{Risk: risk})
	}
	events, err = d.outcome()
	return events, risk, err
}

func (f *Formation) forceCommand() string { return f.ctl("perform failover --allow-data-loss") }

// failoverObstacle does not count on the primary, which may have died a moment ago.
func (v *view) failoverObstacle() string {
	if v.Election != nil {
		return v.electionObstacle()
	}
	return v.obstacle()
}

func (v *view) electionObstacle() string {
	round := v.Election.Round
	if round == nil {
		_, obstacle := v.choice()
		return obstacle
	}
	if _, awaited := v.followers(); !v.followersReady() && v.overdue(round.ChosenAt, v.Settings.UnhealthyAfter) && v.node(round.Candidate).Assigned != FastForward {
		return fmt.Sprintf("number-sync-standbys is %d, and the candidate, %s, still waits for %s to stream from it", v.leastK(), round.Candidate, awaited)
	}
	return ""
}

func (v *view) risk(primary *Node, obstacle string) string {
	present := v.names(v.standing)
	kept, lastSeen := v.furthest(present), v.furthest(v.names(anyNode))
	risk := fmt.Sprintf("%s. Any commit past %s may be lost", obstacle, kept)
	if missing := kept.LSN.Behind(lastSeen.LSN); missing > 0 {
		risk += fmt.Sprintf(", and at least %s of WAL is known to lie past it", missing)
	}
	if absent := v.names(func(n *Node) bool { return !v.alive(n) }); len(absent) > 0 {
		risk += fmt.Sprintf(". This rests on your word that what is missing (%s) is down", absent)
	} else {
		risk += ". This rests on your word that any node that does not answer is down"
	}
	if v.Election == nil && v.lease().Need == 0 && !v.alive(primary) {
		risk += fmt.Sprintf(": if %s is only cut off, it will not stop by itself", primary.Name)
	}
	return risk + ". Until enough standbys are back, the new primary acknowledges commits with those that it has. " +
		"A node that comes back is rewound: to save what only it holds, copy its data directory first."
}
