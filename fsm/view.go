package fsm

import "time"

// A view joins a formation with what has been heard of it, at one moment. It
// remembers the earliest time at which a question put to it would get another answer.
type view struct {
	Formation
	heard Observations
	now   time.Time
	due   time.Time
}

// after reports whether wait has passed since start.
func (v *view) after(start time.Time, wait time.Duration) bool {
	end := start.Add(wait)
	if !v.now.Before(end) {
		return true
	}
	if v.due.IsZero() || end.Before(v.due) {
		v.due = end
	}
	return false
}

// overdue is after for a deadline that others must meet, which does not run while this monitor is not listening.
func (v *view) overdue(start time.Time, wait time.Duration) bool {
	return v.after(laterTime(start, v.heard.Since), wait)
}

func laterTime(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// fresh returns the node's report if it is recent enough to act on.
func (v *view) fresh(n *Node) (Report, bool) {
	o, heard := v.heard.Keepers[n.Key]
	if !heard || v.now.Sub(o.At) >= v.Settings.UnhealthyAfter {
		return Report{}, false
	}
	return o.Report, true
}

// report is fresh for callers to whom a zero Report says enough.
func (v *view) report(n *Node) Report {
	r, _ := v.fresh(n)
	return r
}

// quietSince is when the node last gave a sign of life, from both its keeper and its PostgreSQL.
func (v *view) quietSince(n *Node) time.Time {
	o := v.heard.Keepers[n.Key]
	return laterTime(o.At.Add(-o.Report.UnresponsiveFor), v.heard.Since)
}

// silent is not the opposite of alive: a monitor that has just started knows neither.
func (v *view) silent(n *Node) bool { return v.after(v.quietSince(n), v.Settings.UnhealthyAfter) }

func (v *view) alive(n *Node) bool {
	r, fresh := v.fresh(n)
	return fresh && r.UnresponsiveFor < v.Settings.UnhealthyAfter && r.StalledFor < v.Settings.StallAfter
}

// standing reports whether the node is alive, with data that it could follow or lead with.
func (v *view) standing(n *Node) bool {
	r := v.report(n)
	return v.alive(n) && r.Server == ServerInRecovery && !r.NeedsRebuild
}

// reached reports whether the node has carried out its present assignment, and not merely an earlier one of the same name.
func (v *view) reached(n *Node) bool {
	r := v.report(n)
	return r.State == n.Assigned && r.Done >= n.AssignedAt
}

// streaming reports whether the node says that it streams from the upstream chosen at that revision.
func (v *view) streaming(n *Node, chosen Revision) bool {
	r := v.report(n)
	return r.Upstream == chosen && r.Streaming && !r.NeedsRebuild
}

// primaryReport returns the report of a primary that is serving at this moment.
func (v *view) primaryReport() (Report, bool) {
	primary := v.serving()
	if primary == nil {
		return Report{}, false
	}
	r := v.report(primary)
	return r, v.alive(primary) && r.Server == ServerWritable && r.Position.Timeline == v.Reign.Timeline
}

// lastPosition is the furthest that the node is known to have come, however long ago.
func (v *view) lastPosition(n *Node) Position {
	if p := v.heard.Keepers[n.Key].Report.Position; p.Known() {
		return p
	}
	return n.Position
}

// lag is how much WAL the node has yet to replay.
func (v *view) lag(n *Node) Bytes {
	primary := v.node(v.Reign.Primary)
	if primary == nil {
		return 0
	}
	return v.lastPosition(n).LSN.Behind(v.lastPosition(primary).LSN)
}
