package postgres

import (
	"context"
	"strings"

	"github.com/pgbaton/pgbaton/fsm"
)

// writeTimelineSQL is the timeline that a writable server is on.
const writeTimelineSQL = `('x' || substr(pg_walfile_name(pg_current_wal_flush_lsn()), 1, 8))::bit(32)::bigint`

// observeSQL has a row for each standby, or one with no standby.
const observeSQL = `
SELECT recovering,
       CASE WHEN recovering THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END,
       CASE WHEN NOT recovering THEN ` + writeTimelineSQL + ` END,
       receiver.status = 'streaming', receiver.received_tli, receiver.flushed_lsn,
       standby.application_name, sender.state = 'streaming', sender.flush_lsn, sender.replay_lsn
FROM pg_is_in_recovery() recovering
LEFT JOIN pg_stat_get_wal_receiver() receiver ON true
LEFT JOIN (pg_stat_get_wal_senders() sender JOIN pg_stat_get_activity(NULL) standby USING (pid)) ON true`

// Observation is what a running server says of itself.
type Observation struct {
	InRecovery bool
	Position   fsm.Position // flushed here
	Replayed   fsm.LSN      // on a writable server, the same as Position
	Streaming  bool         // from an upstream
	Standbys   []Standby
}

// Standby is a node that streams from this server under its own name.
type Standby struct {
	Name              fsm.SlotName
	Streaming         bool // it has caught up once; not so while it is starting or catching up
	Flushed, Replayed fsm.LSN
}

// identified remembers the timeline of a replay position.
type identified struct {
	pid      int
	position fsm.Position
}

// Observe asks the server one cheap question, on a kept connection. It has one caller.
func (s *Server) Observe(ctx context.Context) (Observation, error) {
	rows, err := s.observer.rows(ctx, observeSQL)
	own, err := first(rows, err)
	if err != nil {
		return Observation{}, err
	}
	seen := Observation{InRecovery: own.truth(0), Replayed: own.lsn(1), Streaming: own.truth(3), Standbys: standbysIn(rows)}
	switch {
	case !seen.InRecovery:
		seen.Position = fsm.Position{Timeline: fsm.Timeline(own.number(2)), LSN: seen.Replayed}
	case seen.Streaming && own.lsn(5) > seen.Replayed:
		seen.Position = fsm.Position{Timeline: fsm.Timeline(own.number(4)), LSN: own.lsn(5)}
	case seen.Streaming && own.lsn(5) == seen.Replayed && s.lastIdentified.position.Timeline == fsm.Timeline(own.number(4)):
		seen.Position = fsm.Position{Timeline: s.lastIdentified.position.Timeline, LSN: seen.Replayed}
	default:
		seen.Position, err = s.replayPosition(ctx, seen.Replayed)
	}
	return seen, err
}

// replayPosition asks for the replay timeline, which takes a connection of its own, only when replay has moved.
func (s *Server) replayPosition(ctx context.Context, replayed fsm.LSN) (fsm.Position, error) {
	if pid := s.PID(); s.lastIdentified.pid != pid || s.lastIdentified.position.LSN != replayed {
		identity, err := s.identifyLocal(ctx)
		if err != nil {
			return fsm.Position{}, err
		}
		s.lastIdentified = identified{pid, fsm.Position{Timeline: identity.position.Timeline, LSN: replayed}}
	}
	return s.lastIdentified.position, nil
}

func standbysIn(rows []row) (standbys []Standby) {
	for _, r := range rows {
		if strings.HasPrefix(r.text(6), fsm.SlotPrefix) {
			standbys = append(standbys, Standby{Name: fsm.SlotName(r.text(6)), Streaming: r.truth(7), Flushed: r.lsn(8), Replayed: r.lsn(9)})
		}
	}
	return standbys
}
