package postgres

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/durable"
)

const (
	standbySignal = "standby.signal"
	promoteSignal = "promote"
)

// Start starts the server in recovery, unless it is running, and waits until it takes connections.
func (s *Server) Start(ctx context.Context, settings Settings) error {
	return s.start(ctx, settings, func() error { return writeStandbySignal(s.config.PGData) })
}

// StartWritable is for the first start of a new cluster, which has nobody to lose a commit to.
func (s *Server) StartWritable(ctx context.Context, settings Settings) error {
	err := s.start(ctx, settings, func() error { return removeIfPresent(s.dataPath(standbySignal)) })
	return errors.Join(err, writeStandbySignal(s.config.PGData))
}

func (s *Server) start(ctx context.Context, settings Settings, setRole func() error) error {
	if err := s.launchUnlessRunning(ctx, settings, setRole); err != nil {
		return err
	}
	return await(ctx, func() (bool, error) {
		pid := s.PID()
		if pid == 0 {
			return false, fmt.Errorf("PostgreSQL exited as it started: %s", s.LastWords())
		}
		lock := readLockFile(s.dataPath(pidFile))
		return lock.pid == pid && lock.status == "ready", nil
	})
}

func (s *Server) launchUnlessRunning(ctx context.Context, settings Settings, setRole func() error) error {
	s.launching.Lock()
	defer s.launching.Unlock()
	if s.adopt(); s.Running() {
		return nil
	}
	if err := errors.Join(s.Kill(ctx), s.finishReplacing()); err != nil {
		return err
	}
	if s.Poisoned() {
		return fmt.Errorf("a rewind was interrupted: %w", ErrNeedsClone)
	}
	_, err := s.writeSettings(settings)
	if err = errors.Join(err, s.clearLeftovers(), s.writeHBA(), setRole(), ctx.Err()); err != nil {
		return fmt.Errorf("preparing to start PostgreSQL: %w", err)
	}
	return s.launch()
}

// clearLeftovers runs when no process of the server is left. A lock file could
// name a zombie, or a stranger that has the same pid, and PostgreSQL would believe it.
func (s *Server) clearLeftovers() error {
	return errors.Join(
		removeIfPresent(s.dataPath(promoteSignal)),
		removeIfPresent(s.dataPath(pidFile)),
		os.MkdirAll(s.socketDir, 0o700),
		removeIfPresent(filepath.Join(s.socketDir, fmt.Sprintf(".s.PGSQL.%d.lock", s.config.Port))),
		s.dropDrafts(),
		s.forgetUnreachedTimelines(),
	)
}

func (s *Server) launch() error {
	log, err := s.openLog()
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(s.config.Programs.path("postgres"), "-D", s.config.PGData) //nolint:noctx // it outlives the keeper
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = s.config.PGData, childEnvironment(), log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("starting PostgreSQL: %w", err)
	}
	socket := fsm.Address{Host: s.socketDir, Port: s.config.Port}
	s.watch(cmd.Process, socket, func(context.Context) { _ = cmd.Wait() }) // its log says more than its status
	return nil
}

// writeStandbySignal makes the next start, whoever makes it, a start in recovery.
func writeStandbySignal(pgdata string) error {
	if path := filepath.Join(pgdata, standbySignal); !exists(path) {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		return errors.Join(file.Close(), durable.SyncDir(pgdata))
	}
	return nil
}
