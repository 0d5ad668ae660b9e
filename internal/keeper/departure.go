package keeper

import (
	"context"
	"errors"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/keeper/plan"
)

const (
	// handOverPatience bounds a handover's checkpoint and drain, and electionPatience the election after them.
	handOverPatience = 30 * time.Second
	electionPatience = 5 * time.Second
	// monitorSilence is how long a departing keeper goes on counting on a monitor that it does not hear.
	monitorSilence = time.Second
	// stopPatience is when a server that not even a kill can end is left behind.
	stopPatience = shutdownPatience + 10*time.Second
	// lastReportPatience is how long the monitor has to answer the last report.
	lastReportPatience = 400 * time.Millisecond
)

var errStuck = errors.New("PostgreSQL, or a step of the keeper, cannot be ended\n  look for a disk that hangs")

type phase int

const (
	staying phase = iota
	handingOver
	stopping
	signingOff
)

// departure is how far a keeper has come on its way out.
type departure struct {
	phase phase
	since time.Time
	err   error

	handOver chan handOverOutcome
	// requested is the revision at which the monitor took up the handover.
	requested fsm.Revision
}

type handOverOutcome struct {
	revision fsm.Revision
	err      error
}

func (d *departure) enter(p phase) { d.phase, d.since = p, time.Now() }

func (d *departure) stopping() bool { return d.phase >= stopping }

func (l *loop) hearsMonitor() bool { return time.Since(l.renewedAt) < monitorSilence }

func (l *loop) leave(ctx context.Context) {
	if l.departure.phase != staying {
		return
	}
	if a := l.planner.Assignment(); !a.State.Writable() || len(a.Peers) == 0 || !l.hearsMonitor() {
		l.beginStopping()
		return
	}
	l.log.Info("asked to stop: handing the primary's role over first")
	outcomes := make(chan handOverOutcome, 1)
	l.departure.enter(handingOver)
	l.departure.handOver = outcomes
	l.tasks.Go(func() {
		outcome, err := l.monitors.HandOver(ctx, l.config.Formation, l.config.Name)
		outcomes <- handOverOutcome{outcome.Revision, err}
	})
}

func (l *loop) takeHandOver(outcome handOverOutcome) {
	if l.departure.requested = outcome.revision; outcome.err != nil && l.departure.phase == handingOver {
		l.log.Warn("cannot hand the primary's role over", "why", firstLine(outcome.err))
		l.beginStopping()
	}
}

// takeRefusal ends a keeper that the monitors will not have. A server that it found running goes on.
func (l *loop) takeRefusal(err error) {
	switch l.departure.err = err; {
	case l.departure.phase != staying || l.planner.Assignment().State == fsm.Dropped:
	case l.adopted:
		l.departure.enter(signingOff)
	default:
		l.beginStopping()
	}
}

func (l *loop) beginStopping() {
	l.log.Info("stopping")
	l.departure.enter(stopping)
	if l.step != nil && l.step.Kind != plan.Shutdown {
		l.step.cancel()
	}
}

func (l *loop) advanceDeparture(ctx context.Context) {
	d := &l.departure
	if d.phase == handingOver && l.handOverEnded() {
		l.beginStopping()
	}
	switch {
	case d.phase == staying && l.said.state == fsm.Dropped:
		l.log.Info("this node was dropped from its formation, or replaced; its data is left as it is, and it can join again without its state directory",
			"pgdata", l.config.PGData, "state_dir", l.config.StateDir)
		d.enter(signingOff)
	case d.phase != stopping:
	case time.Since(d.since) > stopPatience:
		d.err = errStuck
		d.enter(signingOff)
	case l.step != nil && l.step.Kind != plan.Shutdown && l.kill == nil && l.server.Running() && time.Since(d.since) > queryPatience:
		l.kill = l.begin(ctx, plan.Step{Kind: plan.Kill})
	case l.step != nil || l.kill != nil:
	case l.facts.Server != fsm.ServerStopped:
		l.step = l.begin(ctx, plan.Step{Kind: plan.Shutdown})
	default:
		d.enter(signingOff)
	}
}

// handOverEnded has the node take part in the election, which may need it, and leave when that is over or stuck.
func (l *loop) handOverEnded() bool {
	a, d := l.planner.Assignment(), &l.departure
	switch {
	case !l.hearsMonitor() || time.Since(d.since) > handOverPatience:
		return true
	case a.State.Writable():
		return d.requested != 0 && a.Revision >= d.requested && a.Checkpoint == 0 // called off, or the role came back
	default:
		return a.State == fsm.CatchingUp || a.State == fsm.Secondary || time.Since(l.assignedAt) > electionPatience
	}
}

// departed waits for the monitor to have answered a report that was made after the server stopped.
func (l *loop) departed() bool {
	d := &l.departure
	return d.phase == signingOff && (l.renewedAt.After(d.since) || time.Since(d.since) > lastReportPatience)
}
