package main

import (
	"context"
	"sync"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/client"
)

// A quirk is one way for a puppet to go wrong, at a moment that a real keeper could not be made to hit.
type quirk string

const (
	stopped         quirk = "stopped"
	slowCheckpoint  quirk = "slow-checkpoint"
	broken          quirk = "broken"
	failsWhenChosen quirk = "fails-when-chosen"
	slowToRejoin    quirk = "slow-to-rejoin"
)

// A puppet talks to a real monitor as a keeper does. It has no PostgreSQL, and reaches each state at once.
type puppet struct {
	name   fsm.NodeName
	link   *client.KeeperLink
	quirks *sync.Map // of every puppet, by name

	timeline fsm.Timeline
	state    fsm.State
	since    time.Time
	failed   bool
}

const puppetLSN fsm.LSN = 0x3000060

func (p *puppet) has(name fsm.NodeName, q quirk) bool {
	value, _ := p.quirks.Load(name)
	return value == q
}

func (p *puppet) run(ctx context.Context) {
	for ctx.Err() == nil {
		orders, changed := p.link.Orders()
		if !p.has(p.name, stopped) {
			p.link.Report(p.obey(orders.Assignment))
		}
		for waiting := true; waiting; {
			select {
			case <-changed:
				var next client.Orders
				next, changed = p.link.Orders()
				waiting = next.Assignment.Revision == orders.Assignment.Revision
			case <-time.After(fsm.Heartbeat / 2):
				waiting = false
			}
		}
	}
}

func (p *puppet) obey(a fsm.Assignment) fsm.Report {
	if a.Revision == 0 {
		return fsm.Report{State: fsm.Init, Server: fsm.ServerStopped}
	}
	if a.State != p.state {
		p.state, p.since = a.State, time.Now()
	}
	p.timeline = max(p.timeline, a.Timeline, a.Upstream.Position.Timeline)
	position := fsm.Position{Timeline: p.timeline, LSN: puppetLSN}
	r := fsm.Report{
		State: a.State, Done: a.Revision, DetachedFor: time.Since(p.since), Server: fsm.ServerInRecovery,
		SystemID: 1, MajorVersion: 17, Position: position, EndOfWAL: position, Upstream: a.Upstream.Chosen, Streaming: a.Upstream.Chosen != 0,
	}
	if a.State.Stopping() {
		r.Server = fsm.ServerStopped
	} else if a.State.Writable() {
		p.lead(a, &r)
	}
	p.misbehave(a, &r)
	return r
}

func (p *puppet) lead(a fsm.Assignment, r *fsm.Report) {
	r.Server, r.Confirmed, r.ConfirmedAt, r.Checkpointed = fsm.ServerWritable, a.Confirm, r.Position, a.Checkpoint
	for _, peer := range a.Peers {
		seen := fsm.StandbyReport{Name: peer.Name, Flushed: puppetLSN}
		if p.has(peer.Name, stopped) {
			seen = fsm.StandbyReport{Name: peer.Name, OverdueFor: time.Hour}
		}
		r.Standbys = append(r.Standbys, seen)
	}
}

func (p *puppet) misbehave(a fsm.Assignment, r *fsm.Report) {
	p.failed = p.has(p.name, failsWhenChosen) && (p.failed || a.State == fsm.PreparePromotion)
	switch {
	case p.failed, p.has(p.name, broken):
		r.NeedsRebuild, r.Problem = true, "its disk is full\nof junk"
	case p.has(p.name, slowCheckpoint):
		r.Checkpointed = 0
	case p.has(p.name, slowToRejoin) && a.Upstream.Chosen != 0:
		r.Streaming, r.Activity = false, "rewinding"
	}
}
