package keeper

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/keeper/plan"
)

// gist is the part of a report whose change cannot wait for the next heartbeat.
type gist struct {
	state                                   fsm.State
	server                                  fsm.Server
	done, upstream, confirmed, checkpointed fsm.Revision
	abdicated                               fsm.Epoch
	end, awaited                            fsm.Position
	streaming, needsRebuild, overridden     bool
	problem                                 string
}

func gistOf(r *fsm.Report, assigned fsm.State) gist {
	g := gist{
		r.State, r.Server, r.Done, r.Upstream, r.Confirmed, r.Checkpointed, r.Abdicated,
		r.EndOfWAL, fsm.Position{}, r.Streaming, r.NeedsRebuild, r.Overridden, r.Problem,
	}
	if assigned == fsm.JoinSecondary || assigned == fsm.FastForward {
		g.awaited = r.Position
	}
	return g
}

func (l *loop) report(beat bool) {
	r := l.planner.Report(time.Now())
	r.Activity = l.activity()
	r.Problem = strings.Join(slices.DeleteFunc(append(l.upkeep.problems(), r.Problem), func(p string) bool { return p == "" }), "; ")
	g := gistOf(&r, l.planner.Assignment().State)
	if beat || g != l.said {
		l.link.Report(r)
	}
	if g.state != l.said.state {
		l.log.Info("reached", "state", g.state, "took", rounded(time.Since(l.assignedAt)))
	}
	if g.abdicated != l.said.abdicated && g.abdicated != 0 {
		l.log.Warn("giving up the primary's role: the server has stopped, or may have been replaced", "epoch", g.abdicated)
	}
	l.said = g
}

var activities = map[plan.Kind]string{
	plan.Init: "creating the cluster", plan.Clone: "cloning", plan.Rewind: "rewinding from",
	plan.Shutdown: "shutting down", plan.Kill: "stopping", plan.Measure: "replaying its WAL",
	plan.Recover: "recovering from a crash", plan.Promote: "promoting", plan.Checkpoint: "making a checkpoint",
}

func (l *loop) activity() string {
	if l.step == nil {
		return ""
	}
	text := activities[l.step.Kind]
	if l.step.Kind == plan.Clone || l.step.Kind == plan.Rewind {
		text += " " + string(l.step.Upstream.Name)
	}
	if progress := l.step.progress.Load(); progress != nil {
		text += ": " + *progress
	}
	return text
}

func (l *loop) logServer(facts plan.Facts) {
	switch {
	case facts.Server == l.facts.Server:
	case facts.Server == fsm.ServerStopped && l.step == nil && l.kill == nil:
		l.log.Warn("PostgreSQL has stopped", "why", facts.Exit)
	default:
		l.log.Info("PostgreSQL", "is", facts.Server)
	}
}

// logBegin announces the steps that take long enough for someone to wonder.
func (l *loop) logBegin(j *job) {
	switch j.Kind {
	case plan.Clone, plan.Rewind:
		l.log.Info("step begins", "step", j.Kind, "from", j.Upstream.Name)
	case plan.Init:
		l.log.Info("step begins", "step", j.Kind)
	default:
	}
}

func (l *loop) logEnd(j *job) {
	log := l.log.With("step", j.Kind, "took", rounded(j.took))
	switch r := j.result; {
	case errors.Is(r.Err, context.Canceled):
		log.Info("step called off")
	case r.Err != nil:
		log.Warn("step failed", "error", r.Err)
	case r.Verdict != "":
		log.Info("step done", "verdict", r.Verdict)
	case r.Position.Known():
		log.Info("step done", "position", r.Position.String())
	case j.Kind == plan.Remember && j.took < fsm.Heartbeat:
		log.Debug("step done")
	default:
		log.Info("step done")
	}
}

func rounded(d time.Duration) slog.Value { return slog.DurationValue(d.Round(100 * time.Microsecond)) }
