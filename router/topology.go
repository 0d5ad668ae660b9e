package router

import (
	"context"
	"slices"
	"sync/atomic"
)

// A Node is a PostgreSQL server. Addr is its HOST:PORT.
type Node struct{ Name, Addr string }

// A Topology is all that a router knows about the servers.
type Topology struct {
	// Epoch grows each time that a node becomes writable.
	Epoch uint64
	// Primary is the writable node, or the zero Node while there is none.
	Primary Node
	// Standbys serve the sessions that ask for one.
	Standbys []Node
	// Draining holds new transactions on the primary while open ones finish.
	Draining bool
	// Reason says why there is no primary, to clients that gave up waiting.
	Reason string
}

// SetTopology replaces what the router knows, and does not block. Connections
// to a server that is no longer listed, or to the primary of an earlier epoch,
// are closed; all others are left alone. A topology whose epoch is lower than
// the current one is ignored.
func (r *Router) SetTopology(t Topology) {
	r.mu.Lock()
	old := r.view.Load()
	if t.Epoch < old.epoch {
		r.mu.Unlock()
		r.config.Logger.Warn("ignoring a topology of an earlier epoch", "epoch", t.Epoch, "current", old.epoch)
		return
	}
	next := old.successor(t)
	r.view.Store(next)
	old.retire(next)
	r.mu.Unlock()

	if next.primary != old.primary || next.draining != old.draining {
		r.config.Logger.Info("routing changed", "epoch", t.Epoch, "primary", t.Primary.Name, "draining", t.Draining, "reason", t.Reason)
	}
	if next.draining && !old.draining {
		r.auditIdleSessions()
	}
}

// A server is a node for as long as it keeps one role: as the primary of one
// epoch, or as a standby. Every connection to it ends with its tenure.
type server struct {
	Node
	standby  bool
	tenure   context.Context
	withdraw context.CancelFunc
	sessions atomic.Int64
}

func newServer(node Node, standby bool) *server {
	tenure, withdraw := context.WithCancel(context.Background())
	return &server{Node: node, standby: standby, tenure: tenure, withdraw: withdraw}
}

// A view is an immutable Topology whose nodes are servers.
type view struct {
	epoch    uint64
	primary  *server
	standbys []*server
	draining bool
	reason   string
	rerouted chan struct{} // closed when a later view routes differently
}

func (v *view) successor(t Topology) *view {
	next := &view{epoch: t.Epoch, draining: t.Draining, reason: t.Reason, rerouted: v.rerouted}
	if v.primary != nil && v.primary.Node == t.Primary && v.epoch == t.Epoch {
		next.primary = v.primary
	} else if t.Primary != (Node{}) {
		next.primary = newServer(t.Primary, false)
	}
	for _, node := range t.Standbys {
		next.standbys = append(next.standbys, v.standbyFor(node))
	}
	if next.primary != v.primary || next.draining != v.draining || !slices.Equal(next.standbys, v.standbys) {
		next.rerouted = make(chan struct{})
	}
	return next
}

func (v *view) standbyFor(node Node) *server {
	for _, standby := range v.standbys {
		if standby.Node == node {
			return standby
		}
	}
	return newServer(node, true)
}

// retire withdraws the servers that next no longer has, and wakes the waiters.
func (v *view) retire(next *view) {
	if v.primary != nil && v.primary != next.primary {
		v.primary.withdraw()
	}
	for _, standby := range v.standbys {
		if !slices.Contains(next.standbys, standby) {
			standby.withdraw()
		}
	}
	if v.rerouted != next.rerouted {
		close(v.rerouted)
	}
}

// choose returns the server for a session that passes over the standbys in
// failed, or nil if it has to wait.
func (v *view) choose(t target, failed []*server) *server {
	var best *server
	for _, standby := range v.standbys {
		if t == targetPrimary || slices.Contains(failed, standby) {
			continue
		}
		if best == nil || standby.sessions.Load() < best.sessions.Load() {
			best = standby
		}
	}
	if best == nil && t != targetStandby && !v.draining {
		return v.primary
	}
	return best
}

// reserve chooses a server and counts the session in one step, so that a burst
// of logins is spread evenly. Closing the link gives the place back.
func (r *Router) reserve(t target, failed []*server) *server {
	r.mu.Lock()
	defer r.mu.Unlock()
	chosen := r.view.Load().choose(t, failed)
	if chosen != nil {
		chosen.sessions.Add(1)
	}
	return chosen
}
