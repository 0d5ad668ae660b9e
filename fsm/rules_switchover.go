package fsm

import (
	"fmt"
	"time"
)

// Switchover is a planned end of a reign: a checkpoint, a drain and a clean
// shutdown. An election follows, in which To is preferred.
type Switchover struct {
	To          NodeName  `json:"to"`
	Requested   Revision  `json:"requested"`
	RequestedAt time.Time `json:"requested_at"`
	Drain       Revision  `json:"drain,omitempty"`
	DrainAt     time.Time `json:"drain_at,omitzero"`
	StoppingAt  time.Time `json:"stopping_at,omitzero"`
}

func (d *decider) advanceSwitchover() {
	s := d.Switchover
	if s == nil {
		return
	}
	primary := d.node(d.Reign.Primary)
	if primary.Assigned == Draining {
		d.finishShutdown(primary)
		return
	}
	justStarted := !d.after(d.heard.Since, d.Settings.UnhealthyAfter)
	switch obstacle := d.switchoverObstacle(d.node(s.To)); {
	case obstacle != "" && justStarted: // This monitor has not heard from everyone yet.
	case obstacle != "":
		d.emit(switchoverAbandoned{Why: obstacle})
	case s.Drain != 0 && d.heard.Since.After(s.DrainAt):
		d.emit(routersDraining{}) // The routers may have given up on the monitor meanwhile.
	case s.Drain != 0:
		if d.heard.Drained == s.Drain || d.overdue(s.DrainAt, d.Settings.DrainTimeout) {
			d.assign(primary.Name, Draining, "")
		}
	case d.report(primary).Checkpointed == s.Requested:
		d.emit(routersDraining{})
	case d.overdue(s.RequestedAt, checkpointDeadline):
		d.emit(switchoverAbandoned{Why: fmt.Sprintf("the checkpoint took more than %s", checkpointDeadline)})
	}
}

// finishShutdown keeps the standbys attached while the primary sends them its last WAL.
// A shutdown also waits for the archiver and for every other reader, so it is given only so long.
func (d *decider) finishShutdown(primary *Node) {
	if clean := d.reached(primary); clean || d.overdue(d.Switchover.StoppingAt, shutdownDeadline) {
		d.emit(primaryRetired{Node: primary.Name, Clean: clean})
		d.callStandbys()
	}
}

// switchoverObstacle says why the target cannot take over now. It is empty if it can.
func (v *view) switchoverObstacle(target *Node) string {
	_, serving := v.primaryReport()
	switch {
	case !serving:
		return fmt.Sprintf("the primary, %s, is not answering", v.Reign.Primary)
	case target.Leaving != staying:
		return fmt.Sprintf("%s is out of service", target.Name)
	case target.CandidatePriority == 0:
		return fmt.Sprintf("%s has candidate-priority 0", target.Name)
	case !v.standing(target):
		return fmt.Sprintf("%s is not a running standby", target.Name)
	case v.lag(target) > maxSwitchoverLag:
		return fmt.Sprintf("%s is %s behind %s", target.Name, v.lag(target), v.Reign.Primary)
	case v.report(target).Overridden:
		return fmt.Sprintf("a setting on %s would override its quorum", target.Name)
	case target.Assigned != Secondary || v.witnesses().Has(target.Name):
		return fmt.Sprintf("%s has not caught up with %s", target.Name, v.Reign.Primary)
	}
	followers := v.names(func(n *Node) bool { return n.mayAcknowledge() && (n.Name == v.Reign.Primary || v.standing(n)) })
	return v.missingFollowers(NodeSet{target.Name}, followers)
}
