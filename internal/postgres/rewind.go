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

var errPoisoned = errors.New("a rewind was interrupted, so only a clone can mend this node")

// Poisoned reports whether a rewind began to write and did not finish.
func (s *Server) Poisoned() bool { return exists(s.statePath(rewindMark)) }

// Rewind takes back what a stopped server wrote after source's history left its
// own. The next Start needs source's WAL to become consistent. After a failure,
// the data is as it was unless Poisoned says otherwise.
func (s *Server) Rewind(ctx context.Context, source Source, progress Progress) error {
	if s.Poisoned() {
		return errPoisoned
	}
	if old := namesWithPrefix(s.config.PGData, asidePrefix); len(old) > 0 {
		return fmt.Errorf("pg_rewind would delete the old data in %s", s.dataPath(old[0]))
	}
	if err := s.prepareSource(ctx, source); err != nil {
		return err
	}
	if err := s.prepareTarget(ctx); err != nil {
		return err
	}
	if err := s.setRewindMark(); err != nil {
		return err
	}
	return s.rewind(ctx, source.Address, progress)
}

const checkpointTimelineSQL = `SELECT timeline_id FROM pg_control_checkpoint()`

// prepareSource brings the source's control file, which pg_rewind believes, onto its timeline.
func (s *Server) prepareSource(ctx context.Context, source Source) error {
	conn, reached, err := s.dialSource(ctx, source)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	for _, sql := range []string{checkpointTimelineSQL, `CHECKPOINT; ` + checkpointTimelineSQL} {
		if answer, err := queryRow(ctx, conn, sql); err != nil || fsm.Timeline(answer.number(0)) == reached.Timeline {
			return err
		}
	}
	return fmt.Errorf("%s has no checkpoint on its timeline yet", source.Address)
}

// prepareTarget replays all local WAL as a standby with no upstream, and shuts down cleanly.
func (s *Server) prepareTarget(ctx context.Context) error {
	if err := s.Configure(ctx, Settings{Quorum: Quorum{K: 1}, Hidden: true}); err != nil {
		return err
	}
	if err := errors.Join(s.Start(ctx), s.awaitReady(ctx)); err != nil {
		return err
	}
	end, err := s.Measure(ctx)
	if err != nil {
		return err
	}
	// With no restartpoint left to make, the shutdown records the very end of
	// replay in the control file, where pg_rewind looks for the end of WAL.
	answer, err := s.control.row(ctx, `CHECKPOINT; `+checkpointTimelineSQL)
	if err != nil {
		return err
	}
	if s.Programs().Major < timelineAwareRewind && fsm.Timeline(answer.number(0)) != end.Timeline {
		return fmt.Errorf("this node has no checkpoint on timeline %d, so PostgreSQL %d cannot rewind it", end.Timeline, s.Programs().Major)
	}
	return s.Stop(ctx)
}

func (s *Server) rewind(ctx context.Context, source fsm.Address, progress Progress) error {
	wrote := false
	err := s.run(ctx, helper{
		program: "pg_rewind",
		args: []string{
			"--target-pgdata", s.config.PGData, "--source-server", s.helperConninfo(source, "pgbaton-rewind"),
			"--no-ensure-shutdown", "--progress",
		},
		onLine: func(line string) {
			wrote = wrote || strings.Contains(line, "need to copy") // said before its first write
			progress.onLine(line)
		},
	})
	if err == nil {
		return s.keepOwnFiles()
	}
	if exit := new(exec.ExitError); !wrote && errors.As(err, &exit) && exit.Exited() {
		return errors.Join(err, s.clearRewindMark())
	}
	return err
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
