package postgres

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/durable"
)

// rewindMark is a directory in the state directory. It holds the node's own
// files during a rewind, and while it exists PGDATA is a mixture of two clusters.
const rewindMark = "rewinding"

// timelineAwareRewind is the first version whose pg_rewind looks past a target's last checkpoint for its timeline.
const timelineAwareRewind Major = 16

// ErrNeedsClone says that no rewind can mend the data.
var ErrNeedsClone = errors.New("only a clone can mend this node")

// Poisoned reports whether a rewind began to write and did not finish.
func (s *Server) Poisoned() bool { return exists(s.statePath(rewindMark)) }

// Rewind takes back what the server wrote after source's history left its own.
// It leaves the server stopped, and the next Start needs source's WAL to become consistent.
func (s *Server) Rewind(ctx context.Context, source fsm.Address, detached Settings, progress Progress) error {
	if s.Poisoned() {
		return fmt.Errorf("a rewind was interrupted: %w", ErrNeedsClone)
	}
	if old := namesWithPrefix(s.config.PGData, asidePrefix); len(old) > 0 {
		return fmt.Errorf("pg_rewind would delete the old data in %s: %w", s.dataPath(old[0]), ErrNeedsClone)
	}
	if err := s.prepareSource(ctx, source); err != nil {
		return fmt.Errorf("preparing %s for a rewind: %w", source, err)
	}
	if err := s.prepareTarget(ctx, detached); err != nil {
		return err
	}
	if err := s.setRewindMark(); err != nil {
		return err
	}
	return s.rewind(ctx, source, progress)
}

// prepareSource brings the source's control file, which pg_rewind believes, onto its timeline.
func (s *Server) prepareSource(ctx context.Context, source fsm.Address) error {
	conn, err := s.dial(ctx, source, replicationSession)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	identity, err := identify(ctx, conn)
	if err != nil {
		return err
	}
	answer, err := queryRow(ctx, conn, `SELECT timeline_id, pg_is_in_recovery() FROM pg_control_checkpoint()`)
	switch {
	case err != nil:
		return err
	case answer.truth(1):
		return errors.New("it has not been promoted yet")
	case fsm.Timeline(answer.number(0)) != identity.position.Timeline:
		_, err = query(ctx, conn, `CHECKPOINT`)
	}
	return err
}

// prepareTarget replays all local WAL as a standby, and shuts down cleanly.
func (s *Server) prepareTarget(ctx context.Context, detached Settings) error {
	if err := s.Start(ctx, detached); err != nil {
		return err
	}
	end, err := s.Detach(ctx, detached)
	if err != nil {
		return err
	}
	// With no restartpoint left to make, the shutdown records the very end of
	// replay in the control file, where pg_rewind looks for the end of WAL.
	answer, err := s.control.row(ctx, `CHECKPOINT; SELECT timeline_id FROM pg_control_checkpoint()`)
	if err != nil {
		return err
	}
	if s.config.Programs.Major < timelineAwareRewind && fsm.Timeline(answer.number(0)) != end.Timeline {
		return fmt.Errorf("timeline %d has no checkpoint, so this version's pg_rewind would mistake it: %w", end.Timeline, ErrNeedsClone)
	}
	return s.Stop(ctx)
}

func (s *Server) rewind(ctx context.Context, source fsm.Address, progress Progress) error {
	var wrote, unreachable bool
	err := s.run(ctx, helper{
		program: "pg_rewind",
		args: []string{
			"--target-pgdata", s.config.PGData, "--source-server", s.helperConninfo(source, "pgbaton-rewind"),
			"--no-ensure-shutdown", "--progress",
		},
		onLine: func(line string) {
			wrote = wrote || strings.Contains(line, "need to copy") // said before its first write
			unreachable = unreachable || strings.Contains(line, "connection")
			progress.onLine(line)
		},
	})
	if err == nil {
		return s.keepOwnFiles()
	}
	if exit := new(exec.ExitError); !wrote && errors.As(err, &exit) && exit.Exited() {
		if err = errors.Join(err, s.clearRewindMark()); unreachable {
			return err
		}
	}
	return fmt.Errorf("%w: %w", err, ErrNeedsClone)
}

func (s *Server) keepOwnFiles() error {
	if err := errors.Join(copyOwnFiles(s.statePath(rewindMark), s.config.PGData), writeStandbySignal(s.config.PGData)); err != nil {
		return err
	}
	return s.clearRewindMark()
}

func (s *Server) setRewindMark() error {
	draft := s.statePath(rewindMark + ".tmp")
	if err := errors.Join(os.RemoveAll(draft), os.Mkdir(draft, 0o700), copyOwnFiles(s.config.PGData, draft)); err != nil {
		return fmt.Errorf("saving the node's own settings: %w", err)
	}
	return durable.Rename(draft, s.statePath(rewindMark))
}

func (s *Server) clearRewindMark() error {
	if !s.Poisoned() {
		return nil
	}
	draft := s.statePath(rewindMark + ".tmp")
	return errors.Join(os.RemoveAll(draft), durable.Rename(s.statePath(rewindMark), draft), os.RemoveAll(draft))
}
