package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgbaton/pgbaton/fsm"
)

// ErrWritable says that the server is not in recovery.
var ErrWritable = errors.New("PostgreSQL is not in recovery")

// Detach cuts the server off from any upstream, durably, and returns the end of its WAL.
func (s *Server) Detach(ctx context.Context, settings Settings) (fsm.Position, error) {
	settings.Upstream = fsm.Address{}
	if err := s.Apply(ctx, settings); err != nil {
		return fsm.Position{}, err
	}
	return s.endOfWAL(ctx)
}

// endOfWAL waits until a detached server has replayed all that it has.
func (s *Server) endOfWAL(ctx context.Context) (fsm.Position, error) {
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
	return fsm.Position{Timeline: identity.position.Timeline, LSN: replayed}, err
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
			return false, ErrWritable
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

// identity is the answer to IDENTIFY_SYSTEM. On a standby the timeline is the one being replayed.
type identity struct {
	systemID fsm.SystemID
	position fsm.Position
}

func identify(ctx context.Context, conn *pgconn.PgConn) (identity, error) {
	answer, err := queryRow(ctx, conn, `IDENTIFY_SYSTEM`)
	if err != nil {
		return identity{}, err
	}
	return identity{fsm.SystemID(answer.number(0)), fsm.Position{Timeline: fsm.Timeline(answer.number(1)), LSN: answer.lsn(2)}}, nil
}

func (s *Server) identifyLocal(ctx context.Context) (identity, error) {
	conn, err := s.dialLocal(ctx, replicationSession)
	if err != nil {
		return identity{}, err
	}
	defer hangUp(conn)
	return identify(ctx, conn)
}
