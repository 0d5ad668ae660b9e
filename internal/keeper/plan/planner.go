// Package plan decides what a keeper does next, and what it reports. It is told
// of assignments, facts, results and the time, and does no I/O itself, so that
// the simulator runs the very code that real keepers do.
//
// The loop that owns a [Planner] keeps to these rules:
//   - It runs one step at a time, and calls [Planner.Next] only when none is running.
//   - It goes on calling [Planner.Observe] and [Planner.Report] while a step runs.
//   - It cancels a step that is [Planner.Obsolete].
//   - It stops PostgreSQL whenever [Planner.MustKill] says so, even while a step hangs.
//   - The facts that it passes to [Planner.Finished], and any that it passes later, were gathered after the step ended.
package plan

import (
	"fmt"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
)

const (
	// pauseGap is a time between two calls that shows that the keeper itself was not running.
	pauseGap = 3 * fsm.Heartbeat
	// currentFor is how long after the monitor vouched for an assignment it may still start a promotion or a rebuild.
	currentFor = 2 * time.Second
	// eagerFor bounds the quick observations that follow an assignment or a step.
	eagerFor = 2 * time.Second

	firstRetry = 20 * time.Millisecond
	lastRetry  = 10 * time.Second
)

// Planner is one keeper's mind. It is not safe for concurrent use.
type Planner struct {
	memory, stored Memory
	facts          Facts

	// applied is what the settings file holds, and slots whom there are slots for. Nil means unknown.
	applied, slots *Config

	reached fsm.State
	// detachedAt is when the node had first left the old primary in this election.
	detachedAt time.Time
	done       fsm.Revision

	following following
	reign     reign
	failure   failure
	// launched is set from a start until the server is up or has stopped again.
	launched bool

	startedAt, awakeSince, lastCall time.Time
	renewedAt, answeredAt, busyAt   time.Time
}

// failure keeps a step that fails from running in a tight loop.
type failure struct {
	kind    Kind
	count   int
	retryAt time.Time
	problem string
}

// New resumes from what the keeper had stored, which is zero on a first run.
func New(stored Memory, facts Facts, now time.Time) *Planner {
	p := &Planner{memory: stored, stored: stored, startedAt: now, awakeSince: now, lastCall: now, answeredAt: now}
	p.following.since = now
	p.Observe(facts, now)
	return p
}

// Assignment is the newest that the keeper has had. It is zero before the first.
func (p *Planner) Assignment() fsm.Assignment { return p.memory.Assignment }

// Assign takes in an assignment, and reports whether it is newer than the one held.
func (p *Planner) Assign(a fsm.Assignment, now time.Time) bool {
	p.tick(now)
	old := p.memory.Assignment
	if a.Revision <= old.Revision || a.Epoch < old.Epoch || old.FormationID != "" && a.FormationID != old.FormationID {
		return false
	}
	p.memory.Assignment, p.busyAt = a, now
	if a.State != old.State || a.Upstream.Chosen != old.Upstream.Chosen {
		p.failure.retryAt = now
	}
	if a.Upstream.Chosen != old.Upstream.Chosen || a.Upstream.Position != old.Upstream.Position {
		p.following.restart(a.Upstream.Chosen != old.Upstream.Chosen, now)
	}
	if a.Epoch != old.Epoch || !a.State.Writable() && a.State != fsm.Draining {
		p.reign = reign{mayPromote: old.State == fsm.StopReplication && a.State.Writable()}
	}
	if a.Epoch != old.Epoch || !apart(a.State) {
		p.detachedAt = time.Time{}
	}
	if a.State.Writable() {
		p.memory.Led = a.Timeline
	}
	if a.State == fsm.Maintenance {
		// The operator may do anything to the node now.
		p.memory.Verified, p.applied, p.slots, p.following.end = 0, nil, nil, fsm.Position{}
	}
	p.checkBaton(now)
	return true
}

// Renew takes the monitor's word that the formation was still at the given
// revision after it had received the report that was sent at sentAt.
func (p *Planner) Renew(revision fsm.Revision, sentAt time.Time) {
	if revision == p.memory.Assignment.Revision && sentAt.After(p.renewedAt) {
		p.renewedAt = sentAt
	}
}

// Observe takes in a look at PostgreSQL.
func (p *Planner) Observe(facts Facts, now time.Time) {
	p.tick(now)
	if facts.Incarnation != p.facts.Incarnation || !facts.running() {
		p.slots, p.following.end, p.reign.mayPromote = nil, fsm.Position{}, false
	}
	if facts.SystemID == 0 {
		p.memory.Verified, p.applied = 0, nil
	}
	if facts.Overridden {
		p.reign.confirmed = 0
	}
	p.noteLaunch(facts, now)
	p.noteFollowing(facts, now)
	p.noteSenders(facts, now)
	p.facts = facts
	if !p.unresponsive() {
		p.answeredAt = now
	}
	p.checkBaton(now)
}

// Finished takes in the end of a step, and a look at PostgreSQL after it.
func (p *Planner) Finished(step Step, result Result, facts Facts, now time.Time) {
	p.busyAt = now
	if result.Err != nil {
		p.failed(step, result, now)
	} else {
		p.succeeded(step, result, facts, now)
	}
	p.Observe(facts, now)
}

func (p *Planner) succeeded(step Step, result Result, facts Facts, now time.Time) {
	if step.Kind == p.failure.kind && step.Kind != Start {
		p.failure = failure{}
	}
	switch step.Kind {
	case Remember:
		p.stored = step.Memory
	case Configure:
		p.applied, p.following.progressAt = &step.Config, now
	case KeepSlots:
		p.slots = &step.Config
	case Start, StartWritable:
		p.launched, p.following.launchedAt = true, now
	case Measure:
		if facts.Incarnation == p.facts.Incarnation {
			p.following.end = result.Position
		}
	case Compare:
		p.judged(step.Upstream.Chosen, result.Verdict)
	case Clone, Rewind:
		p.rebuilt(step)
	case Recover:
		if result.Verdict == Stranded {
			p.memory.Led = 0
		}
	case Promote:
		p.reign.mayPromote = false
	case Confirm:
		p.reign.confirmed, p.reign.confirmedAt = step.Request, result.Position
	case Checkpoint:
		p.reign.checkpointed = step.Request
	default:
	}
}

func (p *Planner) failed(step Step, result Result, now time.Time) {
	if !p.Obsolete(step) {
		p.backOff(step.Kind, result.Err.Error(), now)
	}
	switch step.Kind {
	case Configure:
		p.applied = nil
	case Rewind:
		p.rewindFailed(result.Untouched)
	case Promote:
		p.reign.mayPromote, p.reign.abdicated = false, true
	default:
	}
}

func (p *Planner) backOff(kind Kind, why string, now time.Time) {
	if kind != p.failure.kind {
		p.failure = failure{kind: kind}
	}
	p.failure.retryAt = now.Add(min(firstRetry<<min(p.failure.count, 16), lastRetry))
	p.failure.count++
	p.failure.problem = fmt.Sprintf("cannot %s: %s", kind, why)
}

// noteLaunch counts a server that stops before it is up as a start that failed.
func (p *Planner) noteLaunch(facts Facts, now time.Time) {
	switch {
	case !p.launched:
	case facts.up():
		p.launched = false
		if p.failure.kind == Start {
			p.failure = failure{}
		}
	case !facts.running():
		p.launched = false
		p.backOff(Start, "PostgreSQL stopped as it was starting: "+facts.Exit, now)
	}
}

// tick notices that the keeper has been paused, since what it did not hear meanwhile was not silence.
func (p *Planner) tick(now time.Time) {
	if now.Sub(p.lastCall) > pauseGap {
		p.awakeSince = now
	}
	p.lastCall = latest(p.lastCall, now)
}

func (p *Planner) current(now time.Time) bool {
	return !p.renewedAt.IsZero() && now.Sub(p.renewedAt) < currentFor
}

func latest(first time.Time, others ...time.Time) time.Time {
	for _, t := range others {
		if t.After(first) {
			first = t
		}
	}
	return first
}
