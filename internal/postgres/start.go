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

// Start launches the server in recovery, unless it is running. It does not wait for it.
func (s *Server) Start(ctx context.Context) error {
	return s.start(ctx, func() error { return writeStandbySignal(s.config.PGData) })
}

// StartWritable is for the first start of a new cluster. It waits, so as to put standby.signal back.
func (s *Server) StartWritable(ctx context.Context) error {
	err := s.start(ctx, func() error { return removeIfPresent(s.dataPath(standbySignal)) })
	if err == nil {
		err = s.awaitReady(ctx)
	}
	return errors.Join(err, writeStandbySignal(s.config.PGData))
}

func (s *Server) awaitReady(ctx context.Context) error {
	return await(ctx, func() (bool, error) {
		pid := s.PID()
		if pid == 0 {
			return false, fmt.Errorf("PostgreSQL stopped as it was starting: %s", s.LastWords())
		}
		return s.statusOf(pid) == "ready", nil
	})
}

func (s *Server) statusOf(pid int) string {
	if lock := readLockFile(s.dataPath(pidFile)); lock.pid == pid {
		return lock.status
	}
	return ""
}

func (s *Server) start(ctx context.Context, setRole func() error) error {
	s.launching.Lock()
	defer s.launching.Unlock()
	if s.adopt(); s.Running() {
		return nil
	}
	if err := errors.Join(s.sweep(ctx), s.finishReplacing()); err != nil {
		return err
	}
	if s.Poisoned() {
		return errPoisoned
	}
	if err := errors.Join(s.clearLeftovers(), s.writeHBA(), setRole(), ctx.Err()); err != nil {
		return err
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
	// Nothing overrides the command line. From an archive, recovery could take up an
	// abandoned timeline, or WAL past the end that an election has measured.
	args := append([]string{"-D", s.config.PGData, "-c", "restore_command="}, s.raisedLimits()...)
	if command, _ := lastValue(append(readSettings(s.dataPath(mainFile)), readSettings(s.dataPath(autoFile))...), "restore_command"); command != "" {
		s.config.Logger.Warn("restore_command is ignored: a node takes WAL only from its upstream")
	}
	log, err := s.openLog()
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(s.Programs().path("postgres"), args...) // with no context: it outlives the keeper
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
