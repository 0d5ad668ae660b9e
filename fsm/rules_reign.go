package fsm

import (
	"fmt"
	"time"
)

// announcePrimary lets the routers at a node that has been promoted.
func (d *decider) announcePrimary() {
	primary := d.reigning()
	if primary == nil || d.Reign.Writable || !d.reached(primary) {
		return
	}
	if r := d.report(primary); r.Server == ServerWritable && r.SystemID != 0 {
		d.emit(primaryWritable{Node: primary.Name, Epoch: d.Reign.Epoch, SystemID: r.SystemID, MajorVersion: r.MajorVersion})
	}
}

// trackStandbys goes by the primary's word. A standby that only the monitor
// has lost still acknowledges, and one that dies with the primary must not be
// written off, or nothing could be elected when it comes back.
func (d *decider) trackStandbys() {
	primary, serving := d.primaryReport()
	if !serving {
		return
	}
	d.eachNode(func(n *Node) {
		if !n.inStep() && n.Assigned != CatchingUp {
			return
		}
		seen := primary.standby(n.Name)
		switch {
		case seen.OverdueFor >= d.Settings.UnhealthyAfter:
			d.assign(n.Name, CatchingUp, fmt.Sprintf("the primary has waited %s for it", seen.OverdueFor.Round(time.Millisecond)))
		case d.report(n).NeedsRebuild:
			d.assign(n.Name, CatchingUp, "it has to be rewound or cloned")
		case n.Leaving == staying && d.streaming(n, d.Reign.Chosen) && seen.Flushed != 0 && seen.Flushed.Behind(primary.Position.LSN) <= caughtUpLag:
			d.assign(n.Name, Secondary, "")
		case n.Assigned == JoinSecondary && (n.Leaving != staying || d.overdue(d.Reign.GrantedAt, roundDeadline)):
			d.assign(n.Name, CatchingUp, "")
		}
	})
}

func (f *Formation) acknowledgers() NodeSet {
	return f.standbys(func(n *Node) bool { return n.inStep() && n.mayAcknowledge() })
}

// desiredSync counts the standbys that are in step. If they are too few, it
// keeps the absent ones too, so that commits resume as soon as one is back.
func (v *view) desiredSync() Sync {
	sync := v.syncWith(v.acknowledgers(), v.leastK())
	if len(sync.Members) < sync.K {
		sync.Members = sync.Members.with(v.Reign.Wanted.Members.where(func(name NodeName) bool { return !v.mustLeaveQuorum(name) })...)
	}
	return sync
}

func (v *view) mustLeaveQuorum(name NodeName) bool {
	n := v.node(name)
	return !n.mayAcknowledge() || v.report(n).NeedsRebuild
}

// requestQuorum changes nothing for a primary that may be dead: a weaker quorum could only hinder its replacement.
func (d *decider) requestQuorum() {
	if _, serving := d.primaryReport(); !serving {
		return
	}
	if desired := d.desiredSync(); !desired.Equal(d.Reign.Wanted) {
		d.emit(quorumRequested{Sync: desired})
	}
}

// confirmQuorum logs a stronger quorum once the primary enforces it. It also
// waits until that quorum holds the new floor, which only the primary could
// supply before then, unless a node that is leaving would be kept waiting for ever.
func (d *decider) confirmQuorum() {
	primary, serving := d.primaryReport()
	wanted := d.Reign.Wanted
	if !serving || primary.Overridden || d.Reign.Quorum.Equal(wanted) || primary.Confirmed != d.Reign.WantedAt {
		return
	}
	holders := wanted.Members.where(func(name NodeName) bool { return primary.standby(name).Flushed >= primary.ConfirmedAt.LSN })
	leavers := d.Reign.Quorum.Members.without(wanted.Members...).where(d.mustLeaveQuorum)
	hopeless := len(d.acknowledgers()) < wanted.K && len(leavers) > 0
	if len(holders) >= wanted.K || hopeless {
		d.emit(quorumConfirmed{Quorum{Sync: wanted, Floor: primary.ConfirmedAt}})
	}
}

// voidQuorum keeps the log from promising more than the primary enforces.
func (d *decider) voidQuorum() {
	if primary := d.serving(); primary != nil && d.Reign.Quorum.K > 0 && d.report(primary).Overridden {
		d.emit(quorumVoided{Node: primary.Name})
	}
}

// namePrimaryState tells apart the three states of a node that takes writes.
func (d *decider) namePrimaryState() {
	primary := d.serving()
	if primary == nil {
		return
	}
	caughtUp := d.standbys(func(n *Node) bool { return n.Assigned == Secondary })
	k := d.Reign.Wanted.K
	switch {
	case len(d.Nodes) == 1:
		d.assign(primary.Name, Single, "")
	case len(caughtUp) > 0 && len(d.Reign.Wanted.Members.where(caughtUp.Has)) >= k && d.Reign.Quorum.K >= k:
		d.assign(primary.Name, Primary, "")
	default:
		d.assign(primary.Name, WaitPrimary, "")
	}
}
