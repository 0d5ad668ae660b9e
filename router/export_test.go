package router

import (
	"net"
	"slices"
)

// Links counts the sessions that believe they have a server, so that a test
// can wait until the router has seen a connection die.
func Links(r *Router) (n int) {
	for _, s := range r.allSessions() {
		s.mu.Lock()
		if s.link != nil {
			n++
		}
		s.mu.Unlock()
	}
	return n
}

// Stall keeps every session from acting on what it reads, as a busy machine might.
func Stall(r *Router) (resume func()) {
	sessions := r.allSessions()
	for _, s := range sessions {
		s.mu.Lock()
	}
	return func() {
		for _, s := range sessions {
			s.mu.Unlock()
		}
	}
}

// Sockets returns the connections to clients and to servers.
func Sockets(r *Router) (all []net.Conn) {
	for _, s := range r.allSessions() {
		s.mu.Lock()
		if all = append(all, s.conn); s.link != nil {
			all = append(all, s.link.conn)
		}
		s.mu.Unlock()
	}
	return all
}

// InFlight reports whether any session waits for a server's reply.
func InFlight(r *Router) bool {
	return slices.ContainsFunc(r.allSessions(), func(s *session) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.exchange.awaitsReply()
	})
}

// DelayWithdrawal keeps the primary's connections open past its tenure, until withdraw is called.
func DelayWithdrawal(r *Router) (withdraw func()) {
	primary := r.view.Load().primary
	withdraw, primary.withdraw = primary.withdraw, func() {}
	return withdraw
}
