package keeper

import (
	"context"
	"sync"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/client"
	"github.com/pgbaton/pgbaton/internal/keeper/plan"
)

const (
	// eagerPause is the time between two looks while writes may be waiting.
	eagerPause = 2 * time.Millisecond
	// probeTimeout is when a question to the upstream is given up, and its connection with it.
	probeTimeout = 2 * time.Second
)

// loop owns the planner. Only its own goroutine touches it.
type loop struct {
	*Keeper
	planner  *plan.Planner
	link     *client.KeeperLink
	observer *observer
	upkeep   *upkeep
	tasks    sync.WaitGroup

	adopted, droppedBefore bool

	// copy came with the planner's assignment.
	copy          []byte
	assignedAt    time.Time
	renewedAt     time.Time
	ordersChanged <-chan struct{}
	refused       chan error

	facts    plan.Facts
	lookedAt time.Time
	eager    <-chan time.Time

	// step is the planner's. kill runs beside it when that must not be waited for.
	step, kill *job
	ended      chan *job

	probed    fsm.Address
	stopProbe context.CancelFunc
	answered  chan fsm.Address

	said      gist
	departure departure
}

func (l *loop) run(ctx context.Context, leave <-chan struct{}) error {
	heartbeat := time.NewTicker(fsm.Heartbeat)
	defer heartbeat.Stop()
	l.assignedAt, l.lookedAt = time.Now(), time.Now()
	l.takeOrders(ctx)
	for beat := true; ; {
		l.act(ctx)
		l.report(beat)
		if l.departed() {
			return l.departure.err
		}
		beat = false
		select {
		case <-heartbeat.C:
			beat = true
			l.beat()
		case <-l.eager:
			l.observer.ask()
		case seen := <-l.observer.looks:
			l.takeLook(ctx, seen)
		case j := <-l.ended:
			j.seenAfter = l.observer.ask()
		case <-l.ordersChanged:
			l.takeOrders(ctx)
		case address := <-l.answered:
			l.takeAnswer(address)
		case outcome := <-l.departure.handOver:
			l.takeHandOver(outcome)
		case err := <-l.refused:
			l.takeRefusal(err)
		case <-leave:
			leave = nil
			l.leave(ctx)
		}
	}
}

// beat asks for fresh facts, and tells the planner if the last request is still open.
func (l *loop) beat() {
	l.observer.ask()
	if time.Since(l.lookedAt) > slowLook {
		l.facts = l.upkeep.complete(unanswered(l.facts))
		l.planner.Observe(l.facts, time.Now())
	}
}

func (l *loop) takeLook(ctx context.Context, seen look) {
	l.logServer(seen.facts)
	l.facts, l.lookedAt = l.upkeep.complete(seen.facts), time.Now()
	l.upkeep.see(l.facts)
	l.upkeep.note("connecting", seen.refusal)
	if l.kill.settledBy(seen) {
		l.logEnd(l.kill)
		l.kill = nil
	}
	if !l.step.settledBy(seen) {
		l.planner.Observe(l.facts, l.lookedAt)
		return
	}
	l.logEnd(l.step)
	l.planner.Finished(l.step.Step, l.step.result, l.facts, l.lookedAt)
	if l.step.Kind == plan.Promote && l.step.result.Err == nil {
		l.tasks.Go(func() { l.checkpointSoon(ctx) })
	}
	l.step = nil
}

func (l *loop) takeOrders(ctx context.Context) {
	var orders client.Orders
	orders, l.ordersChanged = l.link.Orders()
	former := l.planner.Assignment().State
	if a := orders.Assignment; l.planner.Assign(a, time.Now()) {
		l.copy = orders.Copy
		l.followUpstream(ctx)
		if a.State != former {
			l.assignedAt = time.Now()
			l.log.Info("assigned", "state", a.State, "epoch", a.Epoch, "revision", a.Revision)
		}
	}
	l.planner.Renew(orders.Renewal.Revision, orders.Renewal.At)
	l.renewedAt = orders.Renewal.At
}

// act keeps to the planner's rules.
func (l *loop) act(ctx context.Context) {
	now := time.Now()
	l.advanceDeparture(ctx)
	if l.step != nil && l.planner.Obsolete(l.step.Step) {
		l.step.cancel()
	}
	switch {
	case l.kill != nil:
	case l.planner.MustKill(now):
		l.kill = l.begin(ctx, plan.Step{Kind: plan.Kill})
	case l.step == nil && !l.departure.stopping():
		l.takeStep(ctx, l.planner.Next(now))
	}
}

func (l *loop) takeStep(ctx context.Context, step plan.Step) {
	switch step.Kind {
	case plan.Idle:
		l.eager = nil
	case plan.Await:
		l.eager = time.After(eagerPause)
	default:
		l.eager, l.step = nil, l.begin(ctx, step)
	}
}

// followUpstream keeps one probe running, on the assignment's upstream.
func (l *loop) followUpstream(ctx context.Context) {
	address := l.planner.Assignment().Upstream.Address
	if address == l.probed {
		return
	}
	l.stopProbe()
	if l.probed = address; address != (fsm.Address{}) {
		ctx, l.stopProbe = context.WithCancel(ctx)
		l.tasks.Go(func() { l.probe(ctx, address) })
	}
}

func (l *loop) probe(ctx context.Context, address fsm.Address) {
	probe := l.server.Probe(address)
	defer probe.Close()
	every(ctx, fsm.Heartbeat, func() {
		asking, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		if probe.Answers(asking) {
			select {
			case l.answered <- address:
			case <-ctx.Done():
			}
		}
	})
}

func (l *loop) takeAnswer(from fsm.Address) {
	if from == l.probed {
		l.planner.UpstreamAnswered(time.Now())
	}
}
