package sim

import (
	"errors"
	"fmt"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/keeper/plan"
)

var (
	errNotRunning  = errors.New("PostgreSQL is not running")
	errNoUpstream  = errors.New("the upstream is out of reach, or not where it should be")
	errWrongServer = errors.New("PostgreSQL is not in a state for that")
)

// pace gives a step's usual and longest times.
func pace(kind plan.Kind) (quick, slow time.Duration) {
	switch kind {
	case plan.Clone, plan.Rewind, plan.Init:
		return 200 * time.Millisecond, 3 * time.Second
	case plan.Shutdown, plan.Checkpoint, plan.Promote:
		return 20 * time.Millisecond, 3 * time.Second
	default:
		return time.Millisecond, 300 * time.Millisecond
	}
}

func (k *keeper) begin(step plan.Step) {
	if k.awaiting = step.Kind == plan.Await; step.Kind == plan.Idle || k.awaiting {
		return
	}
	w, s := k.host.world, &k.host.server
	takes := w.mostly(pace(step.Kind))
	k.step, k.readyAt = step, w.now+takes
	k.remembering = k.copy
	switch {
	case step.Kind == plan.Rewind && k.upstream() != nil && !s.running():
		if s.torn {
			w.violate("%s rewinds data that an earlier rewind left half done", k.host.name)
		}
		s.torn = true
	case step.Kind == plan.Shutdown && s.state == fsm.ServerWritable && !s.frozen && !k.host.stalled:
		s.closing = true
		s.wal = s.wal.next(s.wal.Timeline) // The shutdown checkpoint.
		s.feedStandbys()
	}
	w.after(takes, k.wake)
}

// upstream returns the step's upstream if it can be reached and trusted.
func (k *keeper) upstream() *server {
	w := k.host.world
	upstream := w.host(k.step.Upstream.Name)
	s := &upstream.server
	if !s.answers() || !w.network.connects(k.host.place, upstream.place) || !s.position().Reaches(k.step.Upstream.Position) {
		return nil
	}
	return s
}

// complete does the step's work, unless it has to wait some more.
func (k *keeper) complete() (result plan.Result, over bool) {
	s := &k.host.server
	if k.step.Kind == plan.Kill {
		s.stop()
		return result, true
	}
	if k.host.stalled {
		return result, false
	}
	switch k.step.Kind {
	case plan.Remember:
		k.stored, k.storedCopy = k.step.Memory, k.remembering
	case plan.Init, plan.Clone, plan.Rewind:
		return k.replaceData(), true
	case plan.Start, plan.StartWritable:
		s.start(k.step.Kind == plan.StartWritable)
	case plan.Compare:
		return k.compare(), true
	case plan.Recover:
		if s.wal.Timeline != k.step.Timeline {
			return plan.Result{Verdict: plan.Stranded}, true
		}
		s.stop()
		s.wal, s.snapshotPending = s.wal.next(s.wal.Timeline), false
	default:
		return k.askServer()
	}
	return result, true
}

func (k *keeper) askServer() (result plan.Result, over bool) {
	s := &k.host.server
	if k.step.Kind == plan.Configure {
		s.file = k.step.Config
	}
	switch {
	case !s.running() && (k.step.Kind == plan.Configure || k.step.Kind == plan.Shutdown):
		return result, true
	case !s.running():
		return plan.Result{Err: errNotRunning}, true
	case s.frozen:
		return result, false
	case k.step.Kind == plan.Shutdown:
		s.stop()
		return result, true
	case !s.up():
		return plan.Result{Err: errWrongServer}, true
	}
	return k.runSQL()
}

func (k *keeper) runSQL() (result plan.Result, over bool) {
	s := &k.host.server
	switch writable := s.state == fsm.ServerWritable; {
	case k.step.Kind == plan.Configure:
		s.reload()
	case k.step.Kind == plan.KeepSlots:
		s.slots = k.step.Config.Peers
		s.feedStandbys()
	case k.step.Kind == plan.Measure && !writable:
		return plan.Result{Position: s.position()}, s.settled()
	case k.step.Kind == plan.Promote && !writable:
		s.promote(k.step.Timeline)
	case k.step.Kind == plan.Confirm && writable:
		if s.waits != (s.sync.K > 0) {
			return result, false
		}
		s.wal = s.wal.next(s.wal.Timeline)
		s.feedStandbys()
		result.Position = s.wal.Position
	case k.step.Kind != plan.Checkpoint:
		result.Err = errWrongServer
	}
	return result, true
}

func (k *keeper) compare() plan.Result {
	s, upstream := &k.host.server, k.upstream()
	switch {
	case upstream == nil:
		return plan.Result{Err: errNoUpstream}
	case !upstream.wal.contains(s.wal):
		return plan.Result{Verdict: plan.Diverged}
	case s.wal.LSN < upstream.keptFrom:
		return plan.Result{Verdict: plan.Stranded}
	default:
		return plan.Result{Verdict: plan.Contained}
	}
}

func (k *keeper) replaceData() plan.Result {
	w, s := k.host.world, &k.host.server
	if s.running() {
		return plan.Result{Err: errWrongServer, Untouched: !s.torn}
	}
	if k.step.Kind == plan.Init {
		if s.wal != nil {
			w.violate("%s runs initdb over a data directory", k.host.name)
		}
		s.system, s.wal = fsm.SystemID(k.host.place), firstRecord()
		return plan.Result{}
	}
	upstream := k.upstream()
	if upstream == nil || k.step.Kind == plan.Rewind && s.wal.fork(upstream.wal).LSN < upstream.keptFrom {
		return plan.Result{Err: errNoUpstream, Untouched: !s.torn}
	}
	w.judge.replacingData(k.host, upstream.wal)
	s.torn, s.snapshotPending, s.slots, s.consistentAt = false, false, nil, nil
	if k.step.Kind == plan.Rewind {
		s.wal, s.consistentAt = s.wal.fork(upstream.wal), upstream.wal
	} else {
		s.system, s.wal, s.keptFrom = upstream.system, upstream.wal, 0
	}
	return plan.Result{}
}

func describe(step plan.Step, result plan.Result) string {
	switch {
	case result.Err != nil:
		return fmt.Sprintf("%s fails: %s", step.Kind, result.Err)
	case step.Kind == plan.Configure:
		return fmt.Sprintf("configure: upstream %q, commits wait for %s", step.Config.Upstream.Name, step.Config.Sync)
	case result.Position.Known():
		return fmt.Sprintf("%s: %s", step.Kind, result.Position)
	case result.Verdict != "":
		return fmt.Sprintf("%s: %s", step.Kind, result.Verdict)
	default:
		return string(step.Kind)
	}
}
