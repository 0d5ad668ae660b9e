// Package sandbox runs programs on throw-away hosts, and breaks those hosts on
// request. It knows nothing of pgbaton, and touches no process that it did not start.
//
// Every program descends from one warden: this executable, started again. The
// warden adopts orphans, and when its owner ends, even by SIGKILL, it kills
// them all and removes their files and shared memory.
package sandbox

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
)

// Options says what a sandbox must be able to do.
type Options struct {
	// Isolated gives every host a network of its own, with no way out, so that
	// links can be cut and disks made small. Otherwise all share 127.0.0.1.
	Isolated bool
	// Stallable lets Host.StallDisk work, at a small cost to every fsync.
	Stallable bool
}

// Sandbox is a set of hosts under one warden.
type Sandbox struct {
	// Dir holds every file of the sandbox.
	Dir string

	options Options
	user    account
	warden  *exec.Cmd
	ports   *portBlock

	calling sync.Mutex
	line    *net.UnixConn

	naming sync.Mutex
	hosts  []*Host
}

// Open makes an empty sandbox.
func Open(options Options) (*Sandbox, error) {
	user, err := unprivileged()
	if err != nil {
		return nil, err
	}
	dir, err := makeDir()
	if err != nil {
		return nil, fmt.Errorf("making the lab's directory: %w; set TMPDIR to a writable one", err)
	}
	s := &Sandbox{Dir: dir, options: options, user: user}
	if err := s.open(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// makeDir spells the path as the kernel will when asked where a process works.
func makeDir() (string, error) {
	parent, err := filepath.Abs(os.TempDir())
	if err == nil {
		parent, err = filepath.EvalSymlinks(parent)
	}
	if err != nil {
		return "", err
	}
	return os.MkdirTemp(parent, "pgbaton-lab-")
}

func (s *Sandbox) open() (err error) {
	if err = s.user.own(s.Dir); err != nil {
		return err
	}
	if s.ports, err = claimPorts(); err != nil {
		return err
	}
	if err = s.startWarden(); err == nil {
		_, err = s.call(request{Op: opPrepare, Path: s.Dir, Options: s.options, User: s.user})
	}
	if err != nil && s.options.Isolated {
		return fmt.Errorf("cannot make network namespaces: %w; run as root (in a container, with --privileged), or allow unprivileged user namespaces", err)
	}
	return err
}

// Close ends every process of the sandbox and removes all that it left.
func (s *Sandbox) Close() error {
	var err error
	if s.warden != nil {
		err = errors.Join(s.line.Close(), s.warden.Wait())
	}
	if s.ports != nil {
		err = errors.Join(err, s.ports.claim.Close())
	}
	return errors.Join(err, os.RemoveAll(s.Dir))
}

// Detach lets the sandbox outlive this process. SIGTERM to the returned process then does what Close would.
func (s *Sandbox) Detach() (pid int, err error) {
	_, err = s.call(request{Op: opDetach})
	return s.warden.Process.Pid, err
}

// Port returns a port that no other caller, and no other sandbox, is given.
func (s *Sandbox) Port() (int, error) { return s.ports.take() }

// Mkdir makes a directory that belongs to the sandbox's programs.
func (s *Sandbox) Mkdir(path string) error {
	if err := os.Mkdir(path, 0o700); err != nil {
		return err
	}
	return s.user.own(path)
}

// WriteFile writes a file that belongs to the sandbox's programs.
func (s *Sandbox) WriteFile(path string, content []byte, mode os.FileMode) error {
	if err := os.WriteFile(s.Inside(path), content, mode); err != nil {
		return err
	}
	return s.user.own(s.Inside(path))
}

// Install copies a program to where the sandbox's user can run it.
func (s *Sandbox) Install(from, to string) error {
	program, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	// A child forked meanwhile would hold the file open for writing, and it could not be run until that child's exec.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return s.WriteFile(to, program, 0o700)
}

// Inside is where this process finds the file that the sandbox's programs know
// as path. The two differ on a small disk, which only they have mounted.
func (s *Sandbox) Inside(path string) string {
	if !s.options.Isolated {
		return path
	}
	return filepath.Join("/proc", strconv.Itoa(s.warden.Process.Pid), "root", path)
}
