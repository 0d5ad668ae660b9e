package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgbaton/pgbaton/fsm"
)

// markSQL commits one WAL record that changes no data, and returns where it ends.
const markSQL = `SELECT pg_logical_emit_message(true, 'pgbaton', ''::text)`

// Confirm proves that a writable server enforces the quorum that it was configured
// with. It returns a position past which no commit is acknowledged without that quorum.
func (s *Server) Confirm(ctx context.Context, quorum Quorum) (fsm.Position, error) {
	if err := s.checkInForce(ctx, []setting{{"synchronous_standby_names", quorum.String()}}); err != nil {
		return fsm.Position{}, err
	}
	if quorum.K > 0 {
		if err := s.confirmWaiting(ctx); err != nil {
			return fsm.Position{}, err
		}
	}
	answer, err := s.control.row(ctx, markSQL+", "+writeTimelineSQL)
	if err != nil {
		return fsm.Position{}, err
	}
	return fsm.Position{Timeline: fsm.Timeline(answer.number(1)), LSN: answer.lsn(0)}, nil
}

func (s *Server) confirmWaiting(ctx context.Context) error {
	if err := s.CheckQuorumOverrides(); err != nil {
		return err
	}
	if err := s.awaitWaitingCommit(ctx); err != nil {
		return fmt.Errorf("checking that commits wait for standbys: %w", err)
	}
	return nil
}

// awaitWaitingCommit commits until it sees one commit wait: it is the checkpointer that switches waiting on, in its own time.
func (s *Server) awaitWaitingCommit(ctx context.Context) error {
	conn, err := s.dialLocal(ctx, plainSession)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	pid := conn.PID()
	probing, stop := context.WithCancelCause(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		stop(commitRepeatedly(probing, conn))
	}()
	err = s.awaitSyncRep(ctx, probing, pid)
	stop(nil)
	<-done
	// A backend that waits for a standby does not notice that its client has left.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), connectTimeout)
	defer cancel()
	return errors.Join(err, s.control.exec(ctx, fmt.Sprintf(
		`SELECT pg_terminate_backend(pid) FROM pg_stat_get_activity(%d) WHERE application_name = 'pgbaton-keeper'`, pid)))
}

func (s *Server) awaitSyncRep(ctx, probing context.Context, pid uint32) error {
	// A standby can answer in less than a millisecond, so each query looks many times.
	sql := fmt.Sprintf(`SELECT EXISTS (SELECT FROM generate_series(1, 200) look,
		LATERAL pg_stat_get_activity(%d + 0 * look) WHERE wait_event = 'SyncRep')`, pid)
	return await(probing, func() (bool, error) {
		answer, err := s.control.row(ctx, sql)
		return err == nil && answer.truth(0), err
	})
}

func commitRepeatedly(ctx context.Context, conn *pgconn.PgConn) error {
	return await(ctx, func() (bool, error) {
		_, err := query(ctx, conn, `SET synchronous_commit = on; `+markSQL)
		return false, err
	})
}
