package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/pgbaton/pgbaton/fsm"
)

var errWritable = errors.New("PostgreSQL is not in recovery")

func (s *Server) measuredEnd() (fsm.Position, bool) {
	return s.measured.position, s.measured.pid != 0 && s.measured.pid == s.PID()
}

// Measure waits until a server with no upstream has replayed all that it holds, and returns where that ends.
func (s *Server) Measure(ctx context.Context) (fsm.Position, error) {
	end, err := s.endOfWAL(ctx)
	if err != nil {
		return fsm.Position{}, err
	}
	if s.heardOfTimelineAbove(end.Timeline) && s.reaimed != s.PID() {
		if err := s.reaim(ctx, end.Timeline); err != nil {
			return fsm.Position{}, err
		}
		return s.Measure(ctx)
	}
	if s.heardOfTimelineAbove(end.Timeline) {
		return end, nil // it came back, so Promote will refuse
	}
	return end, s.forgetTimelinesAbove(end.Timeline)
}

// reaim restarts a server whose replay aims at a timeline that it has heard of and never reached.
// It could follow no other, and a promotion would name that one as its parent.
func (s *Server) reaim(ctx context.Context, reached fsm.Timeline) error {
	s.config.Logger.Info("restarting PostgreSQL, which aims at a timeline that it never reached")
	if err := s.Kill(ctx); err != nil {
		return err
	}
	if err := errors.Join(s.forgetTimelinesAbove(reached), s.Start(ctx)); err != nil {
		return err
	}
	s.reaimed = s.PID()
	return s.awaitReady(ctx)
}

func (s *Server) endOfWAL(ctx context.Context) (fsm.Position, error) {
	pid := s.PID()
	if err := s.checkInForce(ctx, []setting{{"primary_conninfo", ""}}); err != nil {
		return fsm.Position{}, err
	}
	received, replayed, err := s.awaitIdleReplay(ctx)
	if err == nil && received > replayed {
		// The rest may be half a record. But when a stream ends, replay can go to
		// sleep before it has looked at what arrived last, so make it look.
		if err = s.wakeReplay(ctx); err == nil {
			_, replayed, err = s.awaitIdleReplay(ctx)
		}
	}
	if err != nil {
		return fsm.Position{}, fmt.Errorf("waiting for replay to reach the end of WAL: %w", err)
	}
	identity, err := s.identifyLocal(ctx)
	if err != nil {
		return fsm.Position{}, err
	}
	s.measured = sighting{pid, fsm.Position{Timeline: identity.position.Timeline, LSN: replayed}}
	return s.measured.position, nil
}

const replayStateSQL = `
SELECT pg_is_in_recovery(),
       CASE WHEN pg_is_in_recovery() THEN pg_is_wal_replay_paused() END,
       EXISTS (SELECT FROM pg_stat_get_activity(NULL) WHERE backend_type = 'startup' AND wait_event = 'RecoveryRetrieveRetryInterval')
       AND (pg_stat_get_wal_receiver()).pid IS NULL`

func (s *Server) awaitIdleReplay(ctx context.Context) (received, replayed fsm.LSN, err error) {
	err = await(ctx, func() (bool, error) {
		state, err := s.control.row(ctx, replayStateSQL)
		switch {
		case err != nil:
			return false, err
		case !state.truth(0):
			return false, errWritable
		case state.truth(1):
			return false, s.control.exec(ctx, `SELECT pg_wal_replay_resume()`)
		}
		return state.truth(2), nil
	})
	if err != nil {
		return 0, 0, err
	}
	answer, err := s.control.row(ctx, `SELECT pg_last_wal_receive_lsn(), pg_last_wal_replay_lsn()`)
	if err != nil {
		return 0, 0, err
	}
	return answer.lsn(0), answer.lsn(1), nil
}

// wakeReplay pauses and resumes replay. Once it has been seen paused, it has
// left its sleep, and it reads pg_wal again before the next.
func (s *Server) wakeReplay(ctx context.Context) error {
	err := await(ctx, func() (bool, error) {
		state, err := s.control.row(ctx, `SELECT pg_wal_replay_pause(); SELECT pg_get_wal_replay_pause_state()`)
		return err == nil && state.text(0) == "paused", err
	})
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), connectTimeout)
	defer cancel()
	return errors.Join(err, s.control.exec(ctx, `SELECT pg_wal_replay_resume()`))
}
