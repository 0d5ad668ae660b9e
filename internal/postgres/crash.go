package postgres

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
)

const (
	// closedAfter is how long a consistent server may go without opening.
	closedAfter     = 3 * time.Second
	closedInterval  = 500 * time.Millisecond
	consistencyLine = "consistent recovery state reached"
)

// closure is what is known of one life of a server that has not opened.
type closure struct {
	pid                     int
	checkedAt, consistentAt time.Time
}

// Closed reports whether a starting server has long been consistent, and still takes
// no connections. A transaction with over 64 subtransactions spans all its WAL since
// the last checkpoint, and it waits for WAL that says how that ended. Only Observe's caller may ask.
func (s *Server) Closed() bool {
	c := &s.closure
	if pid := s.PID(); c.pid != pid {
		*c = closure{pid: pid, checkedAt: time.Now()}
	}
	if c.consistentAt.IsZero() && time.Since(c.checkedAt) > closedInterval {
		if c.checkedAt = time.Now(); s.loggedConsistency() {
			c.consistentAt = c.checkedAt
		}
	}
	return !c.consistentAt.IsZero() && time.Since(c.consistentAt) > closedAfter && !s.hasBeenReady()
}

// loggedConsistency reads the log, for a closed server says so nowhere else.
func (s *Server) loggedConsistency() bool {
	log := string(tail(s.currentLog(), maxLogSize))
	return strings.Contains(log[max(0, strings.LastIndex(log, launchLine), strings.LastIndex(log, "entering standby mode")):], consistencyLine)
}

// currentLog is the logging collector's file, if the operator has turned that on.
func (s *Server) currentLog() string {
	listed, _ := os.ReadFile(s.dataPath("current_logfiles"))
	line, _, _ := strings.Cut(string(listed), "\n")
	switch _, path, found := strings.Cut(line, " "); {
	case !found:
		return s.LogPath()
	case filepath.IsAbs(path):
		return path
	default:
		return s.dataPath(path)
	}
}

// EndTimeline stops the server, and writes the checkpoint that a clean shutdown would have. It
// does so in single-user mode, which no client can reach. Only the node that was handed timeline
// may add to it. If the data is on another, nothing changes and the result is false.
func (s *Server) EndTimeline(ctx context.Context, timeline fsm.Timeline) (bool, error) {
	if s.reachedTimeline() != timeline || exists(s.dataPath("backup_label")) {
		return false, nil
	}
	if err := s.Kill(ctx); err != nil {
		return false, err
	}
	err := errors.Join(s.clearLeftovers(), removeIfPresent(s.dataPath(standbySignal)))
	if err == nil {
		err = s.run(ctx, helper{program: "postgres", args: []string{"--single", "-D", s.config.PGData, ownDatabase}})
	}
	return true, errors.Join(err, writeStandbySignal(s.config.PGData))
}
