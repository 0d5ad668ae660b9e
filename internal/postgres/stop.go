package postgres

import (
	"context"
	"errors"
	"os"
	"slices"
	"syscall"
	"time"
)

// quitGrace is how long processes have to leave by themselves, and free their shared memory, before they are killed.
const quitGrace = 50 * time.Millisecond

// Stop shuts the server down cleanly. If ctx ends first, the shutdown goes on, and Kill can cut it short.
func (s *Server) Stop(ctx context.Context) error {
	if p := s.postmaster.Load(); p != nil {
		s.stopAsked.Store(int64(p.process.Pid))
		if err := p.process.Signal(syscall.SIGINT); err != nil && !errors.Is(err, os.ErrProcessDone) {
			return err
		}
		return s.awaitEnd(ctx, p)
	}
	return nil
}

// Kill stops the server at once, and returns when every process of it is gone.
// It needs nothing from the disk, and ends suspended processes too.
func (s *Server) Kill(ctx context.Context) error {
	p := s.postmaster.Load()
	s.stopAsked.Store(int64(s.PID()))
	if err := s.sweep(ctx); err != nil || p == nil {
		return err
	}
	_ = p.process.Kill() // one that was launched this instant may have been missed
	return s.awaitEnd(ctx, p)
}

// StoppingUnasked returns the PID of a server that somebody else has told to shut down, or
// zero. After a plain kill of the postmaster, open sessions go on as if all were well.
func (s *Server) StoppingUnasked() int {
	if pid := s.PID(); pid != 0 && s.statusOf(pid) == "stopping" && s.stopAsked.Load() != int64(pid) {
		return pid
	}
	return 0
}

func (s *Server) awaitEnd(ctx context.Context, p *postmaster) error {
	return await(ctx, func() (bool, error) { return s.postmaster.Load() != p, nil })
}

// sweep ends every process of the server.
func (s *Server) sweep(ctx context.Context) error {
	began := time.Now()
	if !s.signalAll(syscall.SIGQUIT) {
		return nil
	}
	return await(ctx, func() (bool, error) {
		if time.Since(began) > quitGrace {
			return !s.signalAll(syscall.SIGKILL), nil
		}
		return len(serverProcesses(s.config.PGData)) == 0, nil
	})
}

// signalAll takes its handles before it checks whose they are, so a reused pid is never hit.
func (s *Server) signalAll(signal syscall.Signal) (found bool) {
	var handles []*os.Process
	for _, pid := range serverProcesses(s.config.PGData) {
		if process, err := os.FindProcess(pid); err == nil {
			handles = append(handles, process)
		}
	}
	if len(handles) == 0 {
		return false
	}
	still := serverProcesses(s.config.PGData)
	for _, process := range handles {
		if slices.Contains(still, process.Pid) {
			_ = process.Signal(signal)
		}
		_ = process.Release()
	}
	return true
}

// Checkpoint writes out what a shutdown would otherwise have to, while clients are still served.
func (s *Server) Checkpoint(ctx context.Context) error {
	conn, err := s.dialLocal(ctx, plainSession)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	_, err = query(ctx, conn, `CHECKPOINT`)
	return err
}
