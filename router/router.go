// Package router gives applications one address for a PostgreSQL primary and
// its standbys. It relays the wire protocol, holds work while there is no
// primary, and carries idle sessions over to the next one.
//
// It learns about the world only from the Topology values that it is given. It
// never decides which server is the primary, never runs a client's work twice,
// and imports no other package of pgbaton.
package router

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// What a zero field of Config stands for.
const (
	DefaultHoldTimeout  = 30 * time.Second
	DefaultLoginTimeout = 10 * time.Second
	DefaultMaxSessions  = 10_000
)

// Config holds a router's settings. The zero value is ready to use.
type Config struct {
	// HoldTimeout is how long a login or a statement waits for a server.
	HoldTimeout time.Duration
	// LoginTimeout is how long a new connection has to send its start-up packet.
	LoginTimeout time.Duration
	// MaxSessions is the most clients at one time, held logins included.
	MaxSessions int
	// Logger gets changes of primary and failed sessions. Nil discards them.
	Logger *slog.Logger
}

// Stats is a reading of a router's gauges and counters.
type Stats struct {
	Sessions int // clients now
	Waiting  int // logins and statements that wait for a server now

	Held   uint64 // logins and statements that have had to wait
	Moved  uint64 // times that a session was restored on a new server connection
	Failed uint64 // errors given to clients because a server was missing or lost
}

// A Router relays PostgreSQL sessions to the servers of its current Topology.
// Its methods are safe for concurrent use.
type Router struct {
	config Config
	view   atomic.Pointer[view]

	mu       sync.Mutex // also orders the replacements of view
	sessions map[*session]struct{}
	byKey    map[cancelKey]*session

	connections, waiting atomic.Int64
	held, moved, failed  atomic.Uint64
}

// New returns a router that holds every client until it is given a topology.
func New(config Config) *Router {
	config.HoldTimeout = cmp.Or(max(config.HoldTimeout, 0), DefaultHoldTimeout)
	config.LoginTimeout = cmp.Or(max(config.LoginTimeout, 0), DefaultLoginTimeout)
	config.MaxSessions = cmp.Or(max(config.MaxSessions, 0), DefaultMaxSessions)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	r := &Router{config: config, sessions: map[*session]struct{}{}, byKey: map[cancelKey]*session{}}
	r.view.Store(&view{reason: "the router has not been told of any server yet", rerouted: make(chan struct{})})
	return r
}

// Stats reads the router's gauges and counters.
func (r *Router) Stats() Stats {
	r.mu.Lock()
	defer r.mu.Unlock()
	return Stats{
		Sessions: len(r.sessions),
		Waiting:  int(r.waiting.Load()),
		Held:     r.held.Load(),
		Moved:    r.moved.Load(),
		Failed:   r.failed.Load(),
	}
}

func (r *Router) register(s *session) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.sessions) >= r.config.MaxSessions {
		return tooManyClients(r.config.MaxSessions)
	}
	r.sessions[s] = struct{}{}
	return nil
}

func (r *Router) unregister(s *session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.sessions, s)
	delete(r.byKey, s.key)
}

func (r *Router) allSessions() []*session {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.sessions))
}
