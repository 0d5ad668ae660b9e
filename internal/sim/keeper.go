package sim

import (
	"context"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/keeper/plan"
)

// keeper is the loop around the real planner.
type keeper struct {
	host         *host
	registration fsm.Registration

	// On disk.
	stored     plan.Memory
	storedCopy *fsm.Formation

	// In memory. planner is nil while the keeper is not running.
	planner  *plan.Planner
	life     int
	frozen   bool
	awaiting bool
	// inbox holds what arrived while the keeper was frozen.
	inbox []func()
	copy  *fsm.Formation
	// remembering is the copy that goes with the step under way.
	remembering *fsm.Formation
	step        plan.Step
	readyAt     time.Duration
	said        gist
	facts       plan.Facts
}

// gist is the part of a report whose change is worth an early heartbeat.
type gist struct {
	state                         fsm.State
	server                        fsm.Server
	done, confirmed, checkpointed fsm.Revision
	abdicated                     fsm.Epoch
	end, joining                  fsm.Position
	streaming, needsRebuild       bool
}

func gistOf(r *fsm.Report) gist {
	g := gist{r.State, r.Server, r.Done, r.Confirmed, r.Checkpointed, r.Abdicated, r.EndOfWAL, fsm.Position{}, r.Streaming, r.NeedsRebuild}
	if r.State == fsm.JoinSecondary {
		g.joining = r.Position
	}
	return g
}

func (k *keeper) now() time.Time { return k.host.clock.at(k.host.world.now) }

func (k *keeper) start() {
	if k.planner != nil {
		return
	}
	k.life++
	k.facts = plan.Facts{Server: fsm.ServerStarting}
	k.planner, k.copy, k.step = plan.New(k.stored, k.look(), k.now()), k.storedCopy, plan.Step{}
}

// crash forgets all that was not stored. The step under way may have done all of its work, or none.
func (k *keeper) crash() {
	if k.planner != nil && k.step.Kind != "" && k.step.Kind != plan.Rewind && k.host.world.chance(50) {
		k.complete()
	}
	k.planner, k.frozen, k.inbox = nil, false, nil
}

func (k *keeper) thaw() {
	inbox := k.inbox
	k.frozen, k.inbox = false, nil
	k.wake()
	for _, deliver := range inbox {
		deliver()
	}
}

func (k *keeper) active() bool { return k.planner != nil && !k.frozen }

// look keeps the last known facts of a server that does not answer.
func (k *keeper) look() plan.Facts {
	facts := k.host.server.facts()
	if facts.Unanswered {
		facts.Server, facts.Position = k.facts.Server, k.facts.Position
		if facts.Server == fsm.ServerStopped || facts.Incarnation != k.facts.Incarnation {
			facts.Server, facts.Position = fsm.ServerStarting, fsm.Position{}
		}
	}
	k.facts = facts
	return facts
}

func (k *keeper) beat() {
	if !k.active() {
		return
	}
	w := k.host.world
	if name := k.planner.Assignment().Upstream.Name; name != "" {
		if upstream := w.host(name); upstream.server.answers() && upstream.server.state == fsm.ServerWritable && w.network.connects(k.host.place, upstream.place) {
			k.planner.UpstreamAnswered(k.now())
		}
	}
	k.work()
	k.report(true)
}

func (k *keeper) wake() {
	if k.active() {
		k.work()
		k.report(false)
	}
}

func (k *keeper) wakeIfWaiting() {
	if k.awaiting || k.step.Kind != "" {
		k.wake()
	}
}

func (k *keeper) work() {
	now := k.now()
	k.planner.Observe(k.look(), now)
	if k.planner.MustKill(now) {
		k.host.world.tell("%s: its keeper kills PostgreSQL", k.host.name)
		k.host.server.stop()
		k.planner.Observe(k.look(), now)
	}
	if k.step.Kind != "" {
		k.finish(now)
	}
	if k.step.Kind == "" {
		k.begin(k.planner.Next(now))
	}
}

func (k *keeper) finish(now time.Time) {
	result, over := plan.Result{Err: context.Canceled}, k.planner.Obsolete(k.step)
	if !over && k.host.world.now >= k.readyAt {
		result, over = k.complete()
	}
	if !over {
		return
	}
	if w := k.host.world; w.trace != nil && k.step.Kind != plan.Remember {
		w.tell("%s: %s", k.host.name, describe(k.step, result))
	}
	k.planner.Finished(k.step, result, k.look(), now)
	k.step = plan.Step{}
}

func (k *keeper) report(beat bool) {
	w, sentAt := k.host.world, k.now()
	report := k.planner.Report(sentAt)
	said := gistOf(&report)
	if said == k.said && !beat {
		return
	}
	message := heartbeatMessage{k, report, k.storedCopy, k.life, sentAt, said != k.said, beat}
	k.said = said
	w.network.send(k.host.place, monitorPlace, func() { w.monitor.hear(&message) })
}

// hear takes in the monitor's state, and with it a renewal unless sentAt is zero.
func (k *keeper) hear(formation *fsm.Formation, life int, sentAt time.Time) {
	switch {
	case k.planner == nil || k.life != life:
		return
	case k.frozen:
		k.inbox = append(k.inbox, func() { k.hear(formation, life, sentAt) })
		return
	}
	news := false
	if formation != k.copy {
		a, assigned := formation.Assignment(k.registration.Key)
		if !assigned {
			return
		}
		if news = k.planner.Assign(a, k.now()); news {
			k.copy = formation
		}
	}
	k.planner.Renew(formation.Revision, sentAt)
	if news || k.awaiting {
		k.wake()
	}
}
