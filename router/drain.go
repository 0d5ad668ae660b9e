package router

import "context"

// WaitDrained returns once a Draining topology is set, no session has work on
// the primary, and the router has read the state of the sessions that must
// move. Standby sessions and replication connections are not waited for.
func (r *Router) WaitDrained(ctx context.Context) error {
	for {
		v := r.view.Load()
		if v.draining && r.drained(ctx, v) {
			return nil
		}
		select {
		case <-v.rerouted:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// drained waits for each session in turn: one that has come to rest stays so
// for as long as v routes. It gives up when v or ctx ends.
func (r *Router) drained(ctx context.Context, v *view) bool {
	for _, s := range r.allSessions() {
		for changed := s.busyOn(v.primary); changed != nil; changed = s.busyOn(v.primary) {
			select {
			case <-changed:
			case <-v.rerouted:
				return false
			case <-ctx.Done():
				return false
			}
		}
	}
	return r.view.Load().rerouted == v.rerouted
}

// busyOn returns nil if the session has nothing to finish on the server, and
// otherwise a channel that is closed when that may have changed.
func (s *session) busyOn(primary *server) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.link == nil || s.link.lost || s.link.server != primary || s.startup.replication {
		return nil
	}
	if s.exchange.idle() && s.audit == nil && s.state.certainty == verified {
		return nil
	}
	return s.nextChange()
}

func (r *Router) auditIdleSessions() {
	for _, s := range r.allSessions() {
		s.mu.Lock()
		s.auditIfDue()
		s.mu.Unlock()
	}
}

// draining reports whether the session's server takes no new transactions.
// The view that ends a drain is in place a moment before the old primary is withdrawn.
func (s *session) draining() bool {
	v := s.router.view.Load()
	return (v.draining || v.primary != s.link.server) && !s.link.server.standby && !s.startup.replication
}
