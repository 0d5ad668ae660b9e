package plan

import (
	"time"

	"github.com/pgbaton/pgbaton/fsm"
)

// reign is what a keeper knows of its own time as the primary.
type reign struct {
	// mayPromote holds from the grant to the one attempt. A keeper that restarts in between asks for a new election instead.
	mayPromote bool
	abdicated  bool

	standbys     []standby
	observedAt   time.Time
	confirmed    fsm.Revision
	confirmedAt  fsm.Position
	checkpointed fsm.Revision
}

func (p *Planner) founding() bool { return p.memory.Assignment.Cluster.SystemID == 0 }

func (p *Planner) lead(now time.Time) Step {
	switch {
	case p.reign.abdicated:
		return p.await(now)
	case p.facts.Server == fsm.ServerWritable:
		return p.serve(now)
	case p.facts.Server == fsm.ServerStarting || !p.current(now):
		return p.await(now)
	case p.founding():
		return p.found()
	case p.facts.Unanswered:
		return p.await(now)
	case !p.configured():
		return p.configure()
	default:
		return Step{Kind: Promote, Timeline: p.memory.Assignment.Timeline}
	}
}

// found is the one way to a writable server that is no promotion. Its commits wait until the monitor has logged it.
func (p *Planner) found() Step {
	switch {
	case p.facts.running():
		return Step{Kind: Kill}
	case p.facts.SystemID == 0:
		return Step{Kind: Init}
	case !p.configured():
		return p.configure()
	default:
		return Step{Kind: StartWritable}
	}
}

func (p *Planner) serve(now time.Time) Step {
	a := &p.memory.Assignment
	switch {
	case !p.configured():
		return p.configure()
	case !p.slotsKept():
		return p.keepSlots()
	}
	idle := p.arrive(now)
	switch {
	case a.Confirm != 0 && a.Confirm != p.reign.confirmed && !p.facts.Overridden:
		return Step{Kind: Confirm, Config: p.config(), Request: a.Confirm}
	case a.Checkpoint != 0 && a.Checkpoint != p.reign.checkpointed:
		return Step{Kind: Checkpoint, Request: a.Checkpoint}
	default:
		return idle
	}
}

// checkBaton gives up the reign for good once the node cannot serve it, or may have been replaced.
func (p *Planner) checkBaton(now time.Time) {
	a := &p.memory.Assignment
	if !a.State.Writable() && a.State != fsm.Draining || p.founding() {
		return
	}
	if p.leaseExpired(now) || a.State != fsm.Draining && (p.facts.Stopping || p.cannotServe()) {
		p.reign.abdicated = true
	}
}

func (p *Planner) cannotServe() bool {
	a := &p.memory.Assignment
	switch p.facts.Server {
	case fsm.ServerWritable:
		return p.facts.SystemID != a.Cluster.SystemID || p.facts.Position.Known() && p.facts.Position.Timeline != a.Timeline
	case fsm.ServerInRecovery:
		return !p.reign.mayPromote && !p.facts.Unanswered // No answer may mean that it is busy with its first writes.
	case fsm.ServerStarting:
		return p.facts.Closed // Otherwise it may be a busy primary that this keeper has yet to get a word out of.
	default:
		return true
	}
}
