package plan

import (
	"time"

	"github.com/pgbaton/pgbaton/fsm"
)

// Next returns the step to take now. It goes by the facts and the assignment
// alone, never by the state last reported, so there is a path from anywhere to anywhere.
func (p *Planner) Next(now time.Time) Step {
	p.tick(now)
	if p.MustKill(now) {
		return Step{Kind: Kill}
	}
	step := p.nextStored(now)
	switch waiting := step.Kind == p.failure.kind || step.Kind == StartWritable && p.failure.kind == Start; {
	case waiting && now.Before(p.failure.retryAt):
		return p.await(now)
	case step.Kind == Idle && !now.Before(p.failure.retryAt):
		p.failure = failure{}
	case step.Kind == Configure && step.Config.Attached():
		p.following.end = fsm.Position{}
	}
	return step
}

// nextStored lets nothing be done, or reported as done, that a restart would forget the reason for.
func (p *Planner) nextStored(now time.Time) Step {
	if p.memory.equal(&p.stored) {
		if step := p.towardsAssignment(now); p.memory.equal(&p.stored) {
			return step
		}
	}
	return Step{Kind: Remember, Memory: p.memory}
}

func (p *Planner) towardsAssignment(now time.Time) Step {
	switch state := p.memory.Assignment.State; {
	case state == "":
		return Step{Kind: Idle}
	case state.Writable():
		return p.lead(now)
	case state.Stopping() || state == fsm.Dropped:
		if p.facts.running() {
			return Step{Kind: Shutdown}
		}
		return p.arrive(now)
	case follows(state):
		return p.follow(now)
	default:
		return p.arrive(now)
	}
}

func follows(state fsm.State) bool {
	return state == fsm.CatchingUp || state == fsm.Secondary || state == fsm.PrepareMaintenance || state.Electing()
}

// apart leaves out join_secondary, which lasts into the next reign, and there streams from the primary.
func apart(state fsm.State) bool { return state.Electing() && state != fsm.JoinSecondary }

// arrive records that the assignment has been carried out.
func (p *Planner) arrive(now time.Time) Step {
	a := &p.memory.Assignment
	p.reached, p.done = a.State, a.Revision
	if p.detachedAt.IsZero() && apart(a.State) {
		p.detachedAt = now
	}
	return Step{Kind: Idle}
}

func (p *Planner) await(now time.Time) Step {
	if now.Sub(p.busyAt) < eagerFor {
		return Step{Kind: Await}
	}
	return Step{Kind: Idle}
}

// config is attached to an upstream only once this node is known not to have
// diverged from it. A diverged standby's first reply could pass for an acknowledgement.
func (p *Planner) config() Config {
	a := &p.memory.Assignment
	c := Config{Slot: a.Slot, Sync: a.Sync, Peers: a.Peers, Admitted: a.Admitted}
	c.Hurry = a.State == fsm.FastForward || a.State == fsm.JoinSecondary
	c.Hidden = p.memory.Led != 0 && follows(a.State)
	if p.verified() {
		c.Upstream = a.Upstream.Peer
	}
	return c
}

func (p *Planner) configured() bool { return p.applied != nil && p.applied.equal(p.config()) }

func (p *Planner) configure() Step { return Step{Kind: Configure, Config: p.config()} }

func (p *Planner) slotsKept() bool {
	return p.slots != nil && p.slots.equal(Config{Peers: p.memory.Assignment.Peers})
}

func (p *Planner) keepSlots() Step {
	return Step{Kind: KeepSlots, Config: Config{Peers: p.memory.Assignment.Peers}}
}

// Obsolete reports whether a running step no longer serves the assignment.
func (p *Planner) Obsolete(step Step) bool {
	a := &p.memory.Assignment
	switch step.Kind {
	case Init:
		return !a.State.Writable()
	case Clone, Rewind, Compare:
		return step.Upstream.Chosen != a.Upstream.Chosen || step.Upstream.Address != a.Upstream.Address
	case Measure:
		return !follows(a.State)
	case Confirm:
		return step.Request != a.Confirm
	case Checkpoint:
		return step.Request != a.Checkpoint || !p.configured()
	default:
		return false
	}
}

// MustKill reports whether PostgreSQL has to be stopped at once.
func (p *Planner) MustKill(now time.Time) bool {
	p.tick(now)
	p.checkBaton(now)
	switch state := p.memory.Assignment.State; {
	case !p.facts.running() || state == "" || state == fsm.Maintenance || state == fsm.Dropped:
		return false
	case state.Writable() || state == fsm.Draining:
		return p.reign.abdicated
	default:
		return state.Stopping() || p.facts.Server == fsm.ServerWritable
	}
}
