package postgres

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pgbaton/pgbaton/fsm"
)

const (
	diskProbeFile            = "pgbaton.probe"
	leastFreeSpace fsm.Bytes = 16 << 20
	stallTick                = 100 * time.Millisecond
)

// ProbeDisk writes and flushes one block beside the WAL of a running server, and fails if that disk is full.
// For as long as that takes, it keeps telling stalled how long it has been.
func (s *Server) ProbeDisk(ctx context.Context, stalled func(time.Duration)) error {
	return timeStall(ctx, s.touchDisk, stalled)
}

// ProbePostmaster does the same for a new connection: open sessions outlast a postmaster that hangs.
func (s *Server) ProbePostmaster(ctx context.Context, stalled func(time.Duration)) {
	if p := s.postmaster.Load(); p != nil {
		_ = timeStall(ctx, func() error { return p.knock(ctx) }, stalled) // a refusal is no stall
	}
}

func timeStall(ctx context.Context, probe func() error, stalled func(time.Duration)) error {
	done := make(chan error, 1)
	go func() { done <- probe() }() // nothing can interrupt a write, so nothing waits for it once ctx ends
	ticker := time.NewTicker(stallTick)
	defer ticker.Stop()
	// Ticks are counted, not the clock read: time that we spent suspended is nobody's stall.
	for waited := stallTick; ; waited += stallTick {
		select {
		case <-ticker.C:
			stalled(waited)
		case err := <-done:
			return err
		case <-ctx.Done():
			return nil
		}
	}
}

func (s *Server) touchDisk() error {
	if s.Running() {
		if err := s.writeProbe(); err != nil {
			return err
		}
	}
	if free, err := freeSpace(s.dataPath(walDir)); err == nil && free < leastFreeSpace {
		return fmt.Errorf("no space left for another WAL segment in %s: free some", s.dataPath(walDir))
	}
	return nil
}

func freeSpace(path string) (fsm.Bytes, error) {
	var disk unix.Statfs_t
	err := unix.Statfs(path, &disk)
	return fsm.Bytes(disk.Bavail) * fsm.Bytes(disk.Bsize), err
}

func (s *Server) writeProbe() error {
	file, err := os.OpenFile(s.dataPath(walDir, diskProbeFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err == nil {
		_, err = file.Write(make([]byte, 512))
		err = errors.Join(err, file.Sync(), file.Close())
	}
	if err != nil {
		return fmt.Errorf("cannot write to the WAL's disk: %w", err)
	}
	return nil
}

// Tidy bounds the log, and puts standby.signal back if a keeper died between a promotion and writing it.
func (s *Server) Tidy(writable bool) error {
	if writable && s.Running() {
		return errors.Join(s.trimLog(), writeStandbySignal(s.config.PGData))
	}
	return s.trimLog()
}
