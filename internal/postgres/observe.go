package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgbaton/pgbaton/fsm"
)

// writeTimelineSQL is the timeline that a writable server is on.
const writeTimelineSQL = `('x' || substr(pg_walfile_name(pg_current_wal_flush_lsn()), 1, 8))::bit(32)::bigint`

// observeSQL has a row for each standby, or one with no standby.
const observeSQL = `
SELECT recovering,
       CASE WHEN recovering THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END,
       CASE WHEN NOT recovering THEN ` + writeTimelineSQL + ` END,
       receiver.status = 'streaming', receiver.received_tli,
       standby.application_name, sender.flush_lsn, (extract(epoch FROM sender.reply_time) * 1e6)::bigint
FROM pg_is_in_recovery() recovering
LEFT JOIN pg_stat_get_wal_receiver() receiver ON true
LEFT JOIN (pg_stat_get_wal_senders() sender JOIN pg_stat_get_activity(NULL) standby USING (pid)) ON true`

// refusalPause is how long a server that has turned us away is left alone.
const refusalPause = 500 * time.Millisecond

var (
	errStarting = errors.New("PostgreSQL is starting")
	// ErrRefused says that a server which is up answers its keeper with an error.
	ErrRefused = errors.New("PostgreSQL turns its keeper away")
)

// refusal is the last such answer.
type refusal struct {
	pid int
	at  time.Time
	err error
}

// Observation is what a running server says of itself.
type Observation struct {
	InRecovery bool
	Position   fsm.Position // replayed, or on a writable server flushed
	Streaming  bool         // from an upstream
	Standbys   []Standby
}

// Standby is a node that streams from this server under its own name.
type Standby struct {
	Name    fsm.SlotName
	Flushed fsm.LSN
	Replied time.Time // on the standby's clock
}

// Observe asks the server one cheap question, on a kept connection. It has one caller.
func (s *Server) Observe(ctx context.Context) (Observation, error) {
	if !s.hasBeenReady() {
		return Observation{}, errStarting
	}
	pid := s.PID()
	if s.refusal.pid == pid && time.Since(s.refusal.at) < refusalPause {
		return Observation{}, s.refusal.err
	}
	seen, err := s.observe(ctx)
	_, atLogin := errors.AsType[*pgconn.ConnectError](err)
	if reply, ok := errors.AsType[*pgconn.PgError](err); ok && atLogin && !strings.HasPrefix(reply.Code, stoppingClass) {
		err = fmt.Errorf("%w: %s", ErrRefused, reply.Message)
		s.refusal = refusal{pid, time.Now(), err}
	}
	return seen, err
}

func (s *Server) observe(ctx context.Context) (Observation, error) {
	rows, err := s.observer.rows(ctx, observeSQL)
	own, err := first(rows, err)
	if err != nil {
		return Observation{}, err
	}
	seen := Observation{InRecovery: own.truth(0), Streaming: own.truth(3), Standbys: standbysIn(rows)}
	seen.Position = fsm.Position{Timeline: fsm.Timeline(own.number(2)), LSN: own.lsn(1)}
	if seen.InRecovery {
		seen.Position.Timeline, err = s.replayTimeline(ctx, seen.Position.LSN, fsm.Timeline(own.number(4)))
	}
	return seen, err
}

// hasBeenReady reads the lock file, since every connection to a starting server costs a process and a line of log.
func (s *Server) hasBeenReady() bool {
	pid := s.PID()
	if s.ready != pid && s.statusOf(pid) == "ready" {
		s.ready = pid
	}
	return s.ready == pid
}

// replayTimeline takes a connection of its own, so it asks only when replay may have changed timelines.
func (s *Server) replayTimeline(ctx context.Context, replayed fsm.LSN, receiving fsm.Timeline) (fsm.Timeline, error) {
	pid, last := s.PID(), s.replayed.position
	if s.replayed.pid != pid || last.LSN != replayed && last.Timeline != receiving {
		identity, err := s.identifyLocal(ctx)
		if err != nil {
			return 0, err
		}
		last.Timeline = identity.position.Timeline
	}
	s.replayed = sighting{pid, fsm.Position{Timeline: last.Timeline, LSN: replayed}}
	return last.Timeline, nil
}

func standbysIn(rows []row) (standbys []Standby) {
	for _, r := range rows {
		if strings.HasPrefix(r.text(5), fsm.SlotPrefix) {
			standbys = append(standbys, Standby{Name: fsm.SlotName(r.text(5)), Flushed: r.lsn(6), Replied: time.UnixMicro(int64(r.number(7)))})
		}
	}
	return standbys
}
