package plan

import (
	"time"

	"github.com/pgbaton/pgbaton/fsm"
)

const (
	// maxRewinds that fail without harm are tried before a clone.
	maxRewinds = 3
	// replayDeadline is how long a rewound server may take to become consistent.
	replayDeadline = 15 * time.Minute
)

// useless reports whether the node has no data that could be started as a member of this formation.
func (p *Planner) useless() bool {
	if formation := p.memory.Assignment.Cluster.SystemID; p.facts.SystemID == 0 || formation != 0 && p.facts.SystemID != formation {
		return true
	}
	return p.memory.Rewind == rewinding && !p.following.rewindPlanned
}

func (p *Planner) needsRebuild() bool {
	return p.useless() || p.memory.Rewind != "" || p.following.verdict != "" || p.shutIn()
}

// shutIn reports whether the server needs WAL before it will answer, and cannot be sent after any until it has.
func (p *Planner) shutIn() bool { return p.facts.Closed && p.memory.Led == 0 && !p.verified() }

// rebuild returns the next step of a rewind or a clone, unless the node is to go on as it is.
func (p *Planner) rebuild(now time.Time) (Step, bool) {
	p.reviewRewind(now)
	a, f := &p.memory.Assignment, &p.following
	if p.shutIn() && a.Upstream.Chosen != 0 {
		f.verdict = Stranded
	}
	switch allowed := a.MayRebuild && p.current(now); {
	case p.useless() && p.facts.running():
		return Step{Kind: Kill}, true
	case p.useless() && !allowed:
		return p.await(now), true
	case !p.useless() && (f.verdict == "" || !allowed):
		return Step{}, false
	case p.facts.running():
		return Step{Kind: Shutdown}, true
	case p.useless() || f.verdict == Stranded || f.rewindsFailed >= maxRewinds:
		return Step{Kind: Clone, Upstream: a.Upstream}, true
	}
	p.memory.Rewind, f.rewindPlanned = rewinding, true
	return Step{Kind: Rewind, Upstream: a.Upstream}, true
}

// reviewRewind takes back a rewind that was planned but is no longer wanted,
// and gives up on one whose server cannot become consistent.
func (p *Planner) reviewRewind(now time.Time) {
	a, f := &p.memory.Assignment, &p.following
	switch {
	case f.rewindPlanned && (f.verdict == "" || !a.MayRebuild || !p.current(now)):
		p.memory.Rewind, f.rewindPlanned = "", false
	case p.memory.Rewind != rewound:
	case a.Upstream.Chosen != 0 && !p.verified(),
		p.failure.kind == Start && p.failure.count >= maxRewinds,
		p.facts.Server == fsm.ServerStarting && now.Sub(latest(f.launchedAt, p.startedAt)) > replayDeadline:
		p.memory.Rewind = rewinding
	}
}

func (p *Planner) rebuilt(step Step) {
	p.memory.Verified, p.memory.Rewind, p.memory.Led, p.applied = step.Upstream.Chosen, "", 0, nil
	p.following.verdict, p.following.rewindPlanned, p.following.stuck = "", false, 0
	if step.Kind == Rewind {
		p.memory.Rewind = rewound
	}
}

func (p *Planner) rewindFailed(untouched bool) {
	p.following.rewindPlanned = false
	p.following.rewindsFailed++
	if untouched {
		p.memory.Rewind = ""
	}
}
