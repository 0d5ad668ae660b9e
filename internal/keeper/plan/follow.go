package plan

import (
	"time"

	"github.com/pgbaton/pgbaton/fsm"
)

// stuckAfter is how long a standby may fail to stream from a primary that answers before it looks for the reason.
const stuckAfter = 3 * time.Second

// following is what a keeper knows of its upstream.
type following struct {
	// end is where the WAL ends. It is known only while the node is detached.
	end fsm.Position
	// verdict is empty unless the node has to be rebuilt to follow.
	verdict       Verdict
	rewindPlanned bool
	rewindsFailed int
	// stuck counts the times in a row that the node failed to stream.
	stuck      int
	mustBounce bool

	since, answeredAt, progressAt, launchedAt time.Time
}

func (f *following) restart(newUpstream bool, now time.Time) {
	f.since, f.progressAt = now, now
	if newUpstream {
		f.verdict, f.rewindsFailed, f.stuck, f.mustBounce = "", 0, 0, false
	}
}

// UpstreamAnswered takes in a sign of life from the assignment's upstream: an
// answer as a primary, or an error other than "starting up" or "shutting down".
func (p *Planner) UpstreamAnswered(now time.Time) { p.following.answeredAt = now }

func (p *Planner) verified() bool {
	chosen := p.memory.Assignment.Upstream.Chosen
	return chosen != 0 && p.memory.Verified == chosen
}

func (p *Planner) streaming() bool {
	return p.verified() && p.facts.Streaming && p.applied != nil && p.applied.Upstream == p.memory.Assignment.Upstream.Peer
}

func (p *Planner) noteFollowing(facts Facts, now time.Time) {
	f := &p.following
	// A WAL receiver that is turned away shows as streaming for a moment, so one sighting proves nothing.
	if facts.Streaming && p.facts.Streaming || facts.Position.LSN > p.facts.Position.LSN && p.facts.Position.Known() {
		f.progressAt, f.stuck = now, 0
	}
	switch {
	case facts.Server == fsm.ServerWritable:
		p.memory.Verified = 0
	case facts.Server != fsm.ServerInRecovery:
		f.progressAt, f.mustBounce = now, f.mustBounce && facts.running()
	case p.memory.Rewind == rewound:
		p.memory.Rewind = ""
	}
}

func (p *Planner) follow(now time.Time) Step {
	if state := p.memory.Assignment.State; state == fsm.CatchingUp || state == fsm.PrepareMaintenance {
		p.arrive(now) // These two stand for work in progress.
	}
	if step, needed := p.rebuild(now); needed {
		return step
	}
	switch {
	case p.following.mustBounce || p.facts.Stopping:
		return Step{Kind: Shutdown}
	case p.facts.Closed && p.memory.Led != 0 && !p.verified():
		return Step{Kind: Recover, Timeline: p.memory.Led}
	case p.facts.Server == fsm.ServerStarting:
		return p.await(now)
	case !p.configured():
		return p.configure()
	case !p.facts.running():
		return Step{Kind: Start}
	case p.verified():
		return p.stream(now)
	default:
		return p.standAlone(now)
	}
}

// standAlone finds the end of the WAL, and from it whether the node can follow its upstream, if it has one.
func (p *Planner) standAlone(now time.Time) Step {
	upstream, end := p.memory.Assignment.Upstream, p.following.end
	switch {
	case !end.Known():
		return Step{Kind: Measure}
	case upstream.Chosen == 0 && !p.slotsKept():
		return p.keepSlots()
	case upstream.Chosen == 0:
		return p.arrive(now)
	case p.following.verdict != "":
		return p.await(now) // It stays up, so that it can vote, until it may be rebuilt.
	case p.following.stuck == 0 && end.Timeline == upstream.Position.Timeline && upstream.Position.Reaches(end):
		p.judged(upstream.Chosen, Contained)
		return p.await(now)
	default:
		return Step{Kind: Compare, Upstream: upstream, Position: end}
	}
}

func (p *Planner) judged(chosen fsm.Revision, verdict Verdict) {
	switch {
	case chosen != p.memory.Assignment.Upstream.Chosen:
	case verdict == Contained:
		p.memory.Verified, p.memory.Led = chosen, 0
	default:
		p.following.verdict = verdict
	}
}

func (p *Planner) stream(now time.Time) Step {
	a := &p.memory.Assignment
	switch {
	case !p.slotsKept():
		return p.keepSlots()
	case a.State == fsm.FastForward && p.facts.Position.Reaches(a.Upstream.Position):
		return p.arrive(now)
	case p.isStuck(now):
		// Compare again, which finds WAL that is gone. A server that has set its mind on a dead timeline needs a restart.
		p.following.stuck++
		p.memory.Verified, p.following.mustBounce = 0, p.following.stuck == 2
		return p.await(now)
	case a.State == fsm.FastForward || !p.facts.Streaming:
		return p.await(now)
	}
	idle := p.arrive(now)
	if a.State == fsm.JoinSecondary && p.facts.Position.LSN < a.Upstream.Position.LSN {
		return p.await(now)
	}
	return idle
}

func (p *Planner) isStuck(now time.Time) bool {
	f, state := &p.following, p.memory.Assignment.State
	// An election's upstream is in recovery, and so never answers as a primary. Its keeper vouches for it.
	expected := now.Sub(f.answeredAt) < pauseGap || state == fsm.FastForward || state == fsm.JoinSecondary
	if !expected {
		f.progressAt = now
	}
	return !p.facts.Streaming && now.Sub(latest(f.progressAt, p.awakeSince)) >= stuckAfter
}
