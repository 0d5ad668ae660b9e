package plan

import (
	"slices"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
)

const (
	// replyWithin is how long an idle standby may take over its next reply: wal_receiver_status_interval, and some.
	replyWithin = 1500 * time.Millisecond
	// stopWithin is kept back from the lease: for a reply that was slow to arrive, for
	// clocks that run at different rates, and for noticing the end and stopping the server.
	stopWithin = 650 * time.Millisecond
)

// standby is what a primary has seen of one peer.
type standby struct {
	peer      fsm.Peer
	connected bool
	sender    Sender
	// heardAt is no later than the standby's last reply.
	heardAt time.Time
	// quietSince is when that reply, or its connection, was first seen.
	quietSince time.Time
	overdueFor time.Duration
}

func (p *Planner) noteSenders(facts Facts, now time.Time) {
	if facts.Server != fsm.ServerWritable || facts.Unanswered {
		return
	}
	r, peers := &p.reign, p.memory.Assignment.Peers
	if !slices.EqualFunc(r.standbys, peers, func(s standby, peer fsm.Peer) bool { return s.peer == peer }) {
		r.watch(peers)
	}
	for i := range r.standbys {
		r.standbys[i].observe(&facts, r.observedAt, now)
	}
	r.observedAt = now
}

func (r *reign) watch(peers []fsm.Peer) {
	standbys := make([]standby, len(peers))
	for i, peer := range peers {
		if known := slices.IndexFunc(r.standbys, func(s standby) bool { return s.peer.Slot == peer.Slot }); known >= 0 {
			standbys[i] = r.standbys[known]
		}
		standbys[i].peer = peer
	}
	r.standbys = standbys
}

func (s *standby) observe(facts *Facts, previous, now time.Time) {
	sender, connected := facts.sender(s.peer.Slot)
	if connected && !sender.Replied.Equal(s.sender.Replied) {
		s.heardAt, s.quietSince = previous, now
	}
	owesNothing := sender.Flushed >= facts.Position.LSN && now.Sub(s.quietSince) < replyWithin
	switch {
	case connected && (sender.Flushed > s.sender.Flushed || owesNothing):
		s.overdueFor = 0
	case !previous.IsZero():
		s.overdueFor += min(now.Sub(previous), pauseGap)
	}
	if s.connected = connected; connected {
		s.sender = sender
	}
}

// leaseExpired reports whether a successor could be about to take writes without this node knowing.
func (p *Planner) leaseExpired(now time.Time) bool {
	a := &p.memory.Assignment
	if a.Lease.Need == 0 {
		return false
	}
	lasts := a.Lease.Timeout - stopWithin
	if now.Sub(latest(p.startedAt, p.renewedAt)) < lasts {
		return false
	}
	// Under a quorum no commit depends on the lease, so a keeper that was paused may first look around.
	if a.Sync.K > 0 && a.Confirm == 0 && now.Sub(p.awakeSince) < replyWithin {
		return false
	}
	heard := 0
	for _, s := range p.reign.standbys {
		if a.Lease.Watch.Has(s.peer.Name) && !s.heardAt.IsZero() && now.Sub(s.heardAt) < lasts {
			heard++
		}
	}
	return heard < a.Lease.Need
}
