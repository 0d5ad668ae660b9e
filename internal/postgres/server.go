// Package postgres runs one local PostgreSQL server, version 14 to 18: its
// process, settings, data directory and SQL. It does what it is told and says
// what it sees. It must not decide a node's role, or know of monitors.
package postgres

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/pause"
)

// transitionPoll is how often a change under way is looked at. Writes may be waiting for it.
const transitionPoll = time.Millisecond

// Config says where a server lives.
type Config struct {
	PGData   string // absolute, and it exists
	StateDir string // likewise, and outside PGData
	Programs Programs
	Listen   []string
	Port     uint16
	Logger   *slog.Logger
}

// Server is one local PostgreSQL. One caller at a time may change it. Kill, the
// upkeep and the methods that only look may run beside that caller.
type Server struct {
	config     Config
	programs   atomic.Pointer[Programs]
	socketDir  string
	postmaster atomic.Pointer[postmaster]
	stopAsked  atomic.Int64 // the last postmaster that we told to stop
	launching  sync.Mutex   // held while a postmaster is started or adopted
	exits      chan struct{}
	admission  admission
	slots      slotKeeper

	// These belong to the caller that changes the server.
	control  session
	measured sighting          // the end of WAL, while the server stays detached
	reaimed  int               // the postmaster that was started to forget a timeline
	raised   map[string]string // limits that have stopped a start, with the values needed

	// These belong to the caller of Observe.
	observer session
	replayed sighting
	closure  closure
	refusal  refusal
	ready    int // the postmaster that has come to take connections
}

// sighting is a position that holds for one life of the server.
type sighting struct {
	pid      int
	position fsm.Position
}

// Open takes charge of a server, and adopts it if it is running. The caller holds the only lock on its directories.
func Open(ctx context.Context, config Config) (*Server, error) {
	pgdata, err := filepath.EvalSymlinks(config.PGData)
	if err != nil {
		return nil, err
	}
	config.PGData = pgdata
	s := &Server{config: config, exits: make(chan struct{}, 1), raised: map[string]string{}}
	s.Use(config.Programs)
	s.admission.changed = make(chan struct{}, 1)
	s.control.server, s.observer.server, s.slots.session.server = s, s, s
	if s.socketDir, err = socketDir(config.StateDir); err != nil {
		return nil, fmt.Errorf("making a directory for PostgreSQL's socket: %w", err)
	}
	if err := s.finishReplacing(); err != nil {
		return nil, fmt.Errorf("putting a finished copy in place in %s: %w", pgdata, err)
	}
	if s.Adopt(); !s.Running() && s.orphaned() {
		return s, s.sweep(ctx)
	}
	return s, nil
}

// Use switches to another installation, for a cluster that has yet to be cloned.
func (s *Server) Use(programs Programs) { s.programs.Store(&programs) }

// Programs is the installation in use.
func (s *Server) Programs() Programs { return *s.programs.Load() }

// Close lets go of the server, and leaves it running.
func (s *Server) Close() {
	s.control.close()
	s.observer.close()
	s.slots.session.close()
	if p := s.postmaster.Swap(nil); p != nil {
		p.release()
	}
}

func (s *Server) dataPath(names ...string) string {
	return filepath.Join(s.config.PGData, filepath.Join(names...))
}

func (s *Server) statePath(name string) string { return filepath.Join(s.config.StateDir, name) }

// await polls until done says so, or fails.
func await(ctx context.Context, done func() (bool, error)) error {
	for began := time.Now(); ; {
		if ok, err := done(); ok || err != nil {
			return err
		}
		// What has taken seconds can spare a few milliseconds.
		gap := min(max(transitionPoll, time.Since(began)/200), 50*time.Millisecond)
		if !pause.For(ctx, gap) {
			return context.Cause(ctx)
		}
	}
}

func nudge(channel chan<- struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}
