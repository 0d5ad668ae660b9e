package monitor

import (
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/eventlog"
	"github.com/pgbaton/pgbaton/internal/pause"
)

// supervise decides for one formation whenever something has happened or a deadline falls due.
func (r *reign) supervise(f *formation) {
	fence := fencer{reign: r, formation: f}
	defer fence.stop()
	for {
		due, err := r.step(f)
		if err != nil && !r.recoverFrom(f, err) {
			return
		}
		fence.follow(r.m.history(f.name).Formation)
		f.changed.fire()
		select {
		case <-f.undecided:
		case <-alarm(due):
		case <-f.gone:
			return
		case <-r.life.Done():
			return
		}
	}
}

func alarm(due time.Time) <-chan time.Time {
	if due.IsZero() {
		return nil
	}
	return time.After(time.Until(due))
}

// recoverFrom arranges another try, and reports whether the reign goes on.
func (r *reign) recoverFrom(f *formation, err error) bool {
	defer f.undecided.ring()
	if errors.Is(err, eventlog.ErrVoid) || errors.Is(err, eventlog.ErrNotLeader) || errors.Is(err, eventlog.ErrUnknown) {
		return pause.For(r.life, clockTick)
	}
	r.m.config.Logger.Error("cannot decide; trying again", "formation", f.name, "cause", err)
	return pause.For(r.life, retryPause)
}

// step needs no loop of its own: an append rings for the next step.
func (r *reign) step(f *formation) (due time.Time, err error) {
	_, err = r.decide(f, "", func(at moment) ([]fsm.Event, error) {
		if events, _ := admissions(at.formation, at.now, at.hosts); len(events) > 0 {
			return events, nil
		}
		decision := fsm.Decide(at.formation, at.heard, at.now)
		due = decision.Due
		f.setSettled(len(decision.Events) == 0 && at.formation.Status(at.heard, at.now).Settled)
		return decision.Events, decision.Err
	})
	return due, err
}

func (f *formation) setSettled(settled bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if settled && !f.settled { // A report may have come since the observations were taken.
		f.undecided.ring()
	}
	f.settled = settled
}

// A rule is one of fsm's pure functions, bound to its other arguments.
type rule func(moment) ([]fsm.Event, error)

// An outcome is what one decision logged.
type outcome struct {
	before  fsm.Formation
	records []fsm.Record
}

// decide is the only way into the log.
func (r *reign) decide(f *formation, actor string, choose rule) (outcome, error) {
	f.turn.Lock()
	defer f.turn.Unlock()
	at := r.m.observe(f)
	at.hosts = append(at.hosts, *r.hosts.Load()...)
	events, err := contained(choose, at)
	if err != nil || len(events) == 0 {
		return outcome{before: at.formation}, err
	}
	if err := r.append(at, actor, events); err != nil {
		return outcome{}, err
	}
	records := r.m.log.History(f.name).After(at.formation.Revision)
	for _, record := range records {
		r.m.config.Logger.Info(record.Event.String(), "formation", f.name, "revision", uint64(record.Revision), "event", record.Type())
	}
	return outcome{at.formation, records}, nil
}

// contained keeps one formation's fault from the others. It also tries the
// events out, because one that cannot be applied would stop every member once it was logged.
func contained(choose rule, at moment) (events []fsm.Event, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			events, err = nil, fmt.Errorf("the rules failed on formation %s: %v\n%s", at.formation.Name, cause, debug.Stack())
		}
	}()
	if events, err = choose(at); len(events) > 0 {
		rehearse(after(at.formation, at.now, events))
	}
	return events, err
}

func rehearse(f fsm.Formation) {
	f.Topology()
	f.LoggedStatus()
	f.Recovery = nil // So that a keeper's copy is tried as it will be used.
	f.AwaitsFence()
	for _, n := range f.Nodes {
		f.Assignment(n.Key)
	}
}

func (r *reign) append(at moment, actor string, events []fsm.Event) error {
	if r.life.Err() != nil {
		return eventlog.ErrNotLeader
	}
	if at.formation.Revision == 0 && r.m.log.Formations() >= maxFormations {
		return refuse(fsm.NotNow, "these monitors have %d formations, which is the most that they may\n  use another group of monitors", maxFormations)
	}
	p := eventlog.Proposal{Formation: at.formation.Name, DecidedOn: at.formation.Revision, Time: at.now, Actor: actor, Events: events}
	for _, event := range events {
		p.After = max(p.After+1, fsm.LeastRevision(event)) - 1
	}
	return r.m.log.Append(r.life, p)
}

// command runs a rule on a caller's behalf.
func (m *Monitor) command(name fsm.FormationName, actor string, choose rule) (outcome, error) {
	r := m.reign.Load()
	if r == nil || m.log.Verify(r.life) != nil { // Not even a refusal may come from a stale log.
		return outcome{}, eventlog.ErrNotLeader
	}
	f, release := m.hold(name)
	defer release()
	return r.decide(f, actor, choose)
}
