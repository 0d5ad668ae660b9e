package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/pgbaton/pgbaton/internal/lab/sandbox"
)

// Server is a monitor, a keeper or a router, through all its restarts.
type Server struct {
	Name string
	Host *sandbox.Host
	Port int
	// Args is the command line of the next start.
	Args []string

	lab     *Lab
	process *sandbox.Process
}

func (l *Lab) addServer(name string, host *sandbox.Host) (s *Server, err error) {
	s = &Server{Name: name, Host: host, lab: l}
	if host == nil {
		if s.Host, err = l.AddHost(name); err != nil {
			return nil, err
		}
	}
	if s.Port, err = l.Port(); err != nil {
		return nil, err
	}
	l.servers = append(l.servers, s)
	return s, nil
}

// Addr is where the server listens; for a keeper, where its PostgreSQL does.
func (s *Server) Addr() string { return net.JoinHostPort(s.Host.IP, strconv.Itoa(s.Port)) }

// With adds flags for the next start. Where one is given twice, the later counts.
func (s *Server) With(flags ...string) { s.Args = append(s.Args, flags...) }

// Running reports whether the server's own process is alive, even if frozen.
func (s *Server) Running() bool { return s.process != nil && s.process.Running() }

// Start starts the server unless it is running. It does not wait for it to be ready.
func (s *Server) Start() error {
	if s.Running() {
		return nil
	}
	log, err := os.OpenFile(s.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	_, _ = fmt.Fprintln(log, "--- the lab starts", strings.Join(s.Args, " "))
	s.process, err = s.Host.Start(sandbox.Command{Args: s.Args, Env: s.lab.env}, log, log)
	return err
}

// Signal signals the server's own process, and none of its children.
func (s *Server) Signal(signal syscall.Signal) error {
	if s.process == nil {
		return nil
	}
	return s.process.Signal(signal)
}

// Wait waits for the server to end, and returns its exit status.
func (s *Server) Wait(ctx context.Context) (int, error) {
	if s.process == nil {
		return 0, fmt.Errorf("%s was never started", s.Name)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, Patience, fmt.Errorf("%s did not end within %s", s.Name, Patience))
	defer cancel()
	return s.process.Wait(ctx)
}

// Stop sends SIGTERM, and fails unless the server then ends with status 0.
func (s *Server) Stop(ctx context.Context) error {
	if err := s.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	status, err := s.Wait(ctx)
	if status != 0 {
		return fmt.Errorf("%s answered SIGTERM with exit status %d", s.Name, status)
	}
	return err
}

// Kill sends SIGKILL and waits for the end. A keeper's PostgreSQL lives on.
func (s *Server) Kill(ctx context.Context) error {
	signalErr := s.Signal(syscall.SIGKILL)
	_, err := s.Wait(ctx)
	return errors.Join(signalErr, err)
}

// Crash kills everything on the server's host.
func (s *Server) Crash(ctx context.Context) error { return errors.Join(s.Host.Kill(), s.Kill(ctx)) }

// Vanish is a loss of power: the host dies, and no packet tells anybody so. Heal plugs it in again.
func (s *Server) Vanish(ctx context.Context) error { return errors.Join(s.Host.Unplug(), s.Crash(ctx)) }

// The log is outside the host's directory, which may be a disk that fills.
func (s *Server) logPath() string { return filepath.Join(s.lab.Dir, s.Name+".log") }

// Log is all that the server has printed.
func (s *Server) Log() string { return readLog(s.logPath()) }
