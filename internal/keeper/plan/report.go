package plan

import (
	"time"

	"github.com/pgbaton/pgbaton/fsm"
)

// Report is what to tell the monitors now. The loop adds the Activity, and any Problem of its own.
func (p *Planner) Report(now time.Time) fsm.Report {
	p.tick(now)
	r := fsm.Report{
		State: p.reached, Done: p.done, Problem: p.failure.problem,
		Server: p.facts.Server, SystemID: p.facts.SystemID, MajorVersion: p.facts.MajorVersion,
		Position: p.facts.Position, EndOfWAL: p.following.end, StalledFor: p.facts.StalledFor, Overridden: p.facts.Overridden,
	}
	if !p.detachedAt.IsZero() {
		r.DetachedFor = now.Sub(p.detachedAt)
	}
	if p.unresponsive() {
		r.UnresponsiveFor = now.Sub(latest(p.answeredAt, p.awakeSince))
	}
	if a := &p.memory.Assignment; a.State.Writable() {
		p.reportReign(&r)
	} else {
		p.reportFollowing(&r, now)
	}
	return r
}

// unresponsive excuses a standby that is starting, but not a primary, which never does.
func (p *Planner) unresponsive() bool {
	starting := p.facts.Server == fsm.ServerStarting && p.memory.Assignment.State.Writable() && !p.founding()
	return p.facts.running() && p.facts.Unanswered && p.facts.Server != fsm.ServerStarting || starting
}

func (p *Planner) reportReign(r *fsm.Report) {
	if p.reign.abdicated {
		r.Abdicated = p.memory.Assignment.Epoch
	}
	r.Confirmed, r.ConfirmedAt, r.Checkpointed = p.reign.confirmed, p.reign.confirmedAt, p.reign.checkpointed
	r.Standbys = make([]fsm.StandbyReport, len(p.reign.standbys))
	for i, s := range p.reign.standbys {
		r.Standbys[i] = fsm.StandbyReport{Name: s.peer.Name, OverdueFor: s.overdueFor}
		if s.connected {
			r.Standbys[i].Flushed = s.sender.Flushed
		}
	}
}

func (p *Planner) reportFollowing(r *fsm.Report, now time.Time) {
	r.NeedsRebuild = p.needsRebuild()
	if p.facts.Closed && p.verified() {
		r.Problem = "it takes no connections until it has replayed the end of a transaction with many subtransactions; if the primary no longer has that WAL, move its data away to have it cloned"
	}
	if p.useless() && p.memory.Assignment.State == fsm.ReportLSN {
		r.Problem = "its data directory is empty or of no use, and there is no primary to clone: check --pgdata"
	}
	if r.Upstream = p.memory.Assignment.Upstream.Chosen; r.Upstream != 0 {
		r.Streaming = p.streaming()
		r.UpstreamSilentFor = now.Sub(latest(p.following.answeredAt, p.following.since, p.awakeSince))
	}
}
