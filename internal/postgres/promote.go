package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/pgbaton/pgbaton/fsm"
)

// maxSkippedTimelines bounds the placeholders of one promotion: each is a promotion in a row that came to nothing.
const maxSkippedTimelines = 1000

// Promote makes a server with no upstream writable on the given timeline. A
// promotion cannot be called off, so if ctx ends during one, the server is stopped.
func (s *Server) Promote(ctx context.Context, timeline fsm.Timeline) error {
	inRecovery, err := s.inRecovery(ctx)
	if err != nil {
		return err
	}
	if inRecovery {
		if err := s.promote(ctx, timeline); err != nil {
			return err
		}
	}
	if err := writeStandbySignal(s.config.PGData); err != nil {
		return err
	}
	answer, err := s.control.row(ctx, `SELECT `+writeTimelineSQL)
	if err == nil && fsm.Timeline(answer.number(0)) != timeline {
		err = fmt.Errorf("PostgreSQL took timeline %d, not %d, and was stopped", answer.number(0), timeline)
		return errors.Join(err, s.Kill(context.WithoutCancel(ctx)))
	}
	return err
}

func (s *Server) promote(ctx context.Context, next fsm.Timeline) error {
	if _, known := s.measuredEnd(); !known {
		if _, err := s.Measure(ctx); err != nil {
			return err
		}
	}
	current := s.measured.position.Timeline
	s.measured = sighting{}
	if next <= current || next-current > maxSkippedTimelines {
		return fmt.Errorf("cannot promote from timeline %d to timeline %d", current, next)
	}
	if s.heardOfTimelineAbove(current) {
		return fmt.Errorf("replay aims at a timeline after %d that it never reached", current)
	}
	if err := errors.Join(s.skipTimelines(current, next), ctx.Err()); err != nil {
		return err
	}
	err := s.control.exec(ctx, `SELECT pg_promote(wait => false)`)
	if err == nil {
		err = await(ctx, func() (bool, error) {
			inRecovery, err := s.inRecovery(ctx)
			return !inRecovery, err
		})
	}
	if err != nil {
		return errors.Join(err, s.Kill(context.WithoutCancel(ctx)), writeStandbySignal(s.config.PGData))
	}
	return nil
}

func (s *Server) inRecovery(ctx context.Context) (bool, error) {
	answer, err := s.control.row(ctx, `SELECT pg_is_in_recovery()`)
	return err == nil && answer.truth(0), err
}
