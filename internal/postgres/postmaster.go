package postgres

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pgbaton/pgbaton/fsm"
)

const pidFile = "postmaster.pid"

// postmaster is one life of the server.
type postmaster struct {
	process *os.Process
	socket  fsm.Address // its Host is a directory
	release context.CancelFunc
}

// Running reports whether the postmaster, or any child of it, is alive.
func (s *Server) Running() bool { return s.postmaster.Load() != nil }

// PID tells one life of the server from the next. It is zero when the server is not running.
func (s *Server) PID() int {
	if p := s.postmaster.Load(); p != nil {
		return p.process.Pid
	}
	return 0
}

// Exits gets a value as soon as a postmaster and its children are gone.
func (s *Server) Exits() <-chan struct{} { return s.exits }

// Adopt takes up a postmaster that an earlier keeper, or somebody else, has started.
func (s *Server) Adopt() {
	if !s.launching.TryLock() {
		return
	}
	defer s.launching.Unlock()
	s.adopt()
}

func (s *Server) adopt() {
	if s.Running() {
		return
	}
	lock := readLockFile(s.dataPath(pidFile))
	if lock.socket.Host == "" {
		return
	}
	process := s.verified(lock.pid)
	if process == nil {
		return
	}
	s.config.Logger.Info("adopted a running PostgreSQL", "pid", lock.pid)
	s.watch(process, lock.socket, func(ctx context.Context) { awaitExit(ctx, process) })
}

// watch makes process the postmaster until wait returns, and then ends the children that it has left.
func (s *Server) watch(process *os.Process, socket fsm.Address, wait func(context.Context)) {
	ctx, release := context.WithCancel(context.Background())
	p := &postmaster{process: process, socket: socket, release: release}
	s.postmaster.Store(p)
	go func() {
		defer release()
		wait(ctx)
		if ctx.Err() == nil && s.sweep(ctx) == nil && s.postmaster.CompareAndSwap(p, nil) {
			nudge(s.exits)
		}
	}()
}

// verified returns a handle on pid if that is a process of this server. The
// handle is taken first, so that it cannot come to mean a later owner of the number.
func (s *Server) verified(pid int) *os.Process {
	if pid <= 1 {
		return nil
	}
	process, err := os.FindProcess(pid)
	if err != nil {
		return nil
	}
	if !slices.Contains(serverProcesses(s.config.PGData), pid) {
		_ = process.Release()
		return nil
	}
	return process
}

// orphaned reports whether the last postmaster died without cleaning up.
func (s *Server) orphaned() bool {
	pid := readLockFile(s.dataPath(pidFile)).pid
	return pid > 1 && !slices.Contains(serverProcesses(s.config.PGData), pid)
}

// RunningPort returns the port of the server that is running in pgdata, if one is. It is zero early in a start.
func RunningPort(pgdata string) (uint16, bool) {
	pgdata, err := filepath.EvalSymlinks(pgdata)
	lock := readLockFile(filepath.Join(pgdata, pidFile))
	return lock.socket.Port, err == nil && slices.Contains(serverProcesses(pgdata), lock.pid)
}

// lockFile is what postmaster.pid says. A part not yet written is zero.
type lockFile struct {
	pid    int
	socket fsm.Address
	status string
}

func readLockFile(path string) lockFile {
	content, _ := os.ReadFile(path)
	lines := append(strings.Split(string(content), "\n"), make([]string, 8)...)
	pid, _ := strconv.Atoi(lines[0])
	port, _ := strconv.ParseUint(lines[3], 10, 16)
	return lockFile{pid: pid, socket: fsm.Address{Host: lines[4], Port: uint16(port)}, status: strings.TrimSpace(lines[7])}
}
