package router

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
