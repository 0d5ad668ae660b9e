// Package pgtest runs bare PostgreSQL servers on loopback for tests, as root or
// not. It knows nothing of keepers or monitors, and only tests may import it.
package pgtest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// Patience bounds every wait. It is generous because test machines are busy.
const Patience = 60 * time.Second

const settings = `
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
fsync = off
dynamic_shared_memory_type = mmap
shared_buffers = 16MB
autovacuum = off
restart_after_crash = off
wal_retrieve_retry_interval = 20ms
`

// A Server is one PostgreSQL instance whose superuser, postgres, is trusted.
type Server struct {
	root    string
	port    int
	process *os.Process
	exited  chan struct{}
}

// New creates and starts a primary. The caller must Close it.
func New() (*Server, error) {
	return create(func(s *Server) error {
		if err := s.run("initdb", "--no-sync", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--locale=C", s.DataDir()); err != nil {
			return err
		}
		return s.configure(settings)
	})
}

// NewStandby clones s and starts the clone as its streaming standby.
func (s *Server) NewStandby() (*Server, error) {
	return create(func(standby *Server) error {
		return standby.run("pg_basebackup", "--no-sync", "--checkpoint=fast", "--write-recovery-conf",
			"--dbname="+s.URL(), "--pgdata="+standby.DataDir())
	})
}

func create(fill func(*Server) error) (*Server, error) {
	root, err := makeRoot()
	if err != nil {
		return nil, err
	}
	s := &Server{root: root}
	if s.port, err = freePort(); err == nil {
		err = fill(s)
	}
	if err == nil {
		err = s.Start()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Addr returns the server's HOST:PORT.
func (s *Server) Addr() string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(s.port)) }

// URL returns a connection string for the superuser.
func (s *Server) URL() string { return "postgres://postgres@" + s.Addr() + "/postgres?sslmode=disable" }

// DataDir returns the server's PGDATA.
func (s *Server) DataDir() string { return filepath.Join(s.root, "data") }

func (s *Server) logPath() string { return filepath.Join(s.root, "log") }

// Log returns what the server has logged.
func (s *Server) Log() string {
	text, _ := os.ReadFile(s.logPath()) // A server that never started has no log.
	return string(text)
}

func (s *Server) configure(lines string) error {
	file, err := os.OpenFile(filepath.Join(s.DataDir(), "postgresql.conf"), os.O_APPEND|os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(lines)
	return errors.Join(err, file.Close())
}

// Start starts a stopped server and waits until it takes connections.
func (s *Server) Start() error {
	command, err := s.command("postgres", "-D", s.DataDir(), "-p", strconv.Itoa(s.port))
	if err != nil {
		return err
	}
	log, err := os.OpenFile(s.logPath(), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	command.Stdout, command.Stderr = log, log
	if err := command.Start(); err != nil {
		return err
	}
	s.watch(command)
	if !Eventually(func() bool { return s.ready() || !s.running() }) || !s.running() {
		return fmt.Errorf("PostgreSQL did not start:\n%s", s.Log())
	}
	return nil
}

func (s *Server) watch(command *exec.Cmd) {
	exited := make(chan struct{})
	s.process, s.exited = command.Process, exited
	go func() {
		_ = command.Wait() // Tests kill servers on purpose.
		close(exited)
	}()
}

func (s *Server) running() bool {
	select {
	case <-s.exited:
		return false
	default:
		return s.process != nil
	}
}

func (s *Server) ready() bool {
	text, _ := os.ReadFile(filepath.Join(s.DataDir(), "postmaster.pid"))
	return strings.HasPrefix(string(text), strconv.Itoa(s.process.Pid)+"\n") && strings.Contains(string(text), "\nready")
}

// A StopMode is the signal that the postmaster gets.
type StopMode syscall.Signal

// The ways to stop a server.
const (
	Fast      = StopMode(syscall.SIGINT)
	Immediate = StopMode(syscall.SIGQUIT)
	Killed    = StopMode(syscall.SIGKILL)
)

// Stop signals the postmaster and waits for it to exit.
func (s *Server) Stop(mode StopMode) error {
	if !s.running() {
		return nil
	}
	if err := s.process.Signal(syscall.Signal(mode)); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	select {
	case <-s.exited:
		return nil
	case <-time.After(Patience):
		return fmt.Errorf("PostgreSQL did not stop:\n%s", s.Log())
	}
}

// Promote makes a standby writable.
func (s *Server) Promote() error {
	_, err := s.Query("select pg_promote()")
	return err
}

// Query runs SQL on a new connection, and returns the first value of its last result.
func (s *Server) Query(sql string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	conn, err := pgconn.Connect(ctx, s.URL())
	if err != nil {
		return "", err
	}
	defer conn.Close(ctx)
	results, err := conn.Exec(ctx, sql).ReadAll()
	if err != nil || len(results) == 0 || len(results[len(results)-1].Rows) == 0 {
		return "", err
	}
	return string(results[len(results)-1].Rows[0][0]), nil
}

// Close stops the server and removes its files.
func (s *Server) Close() error { return errors.Join(s.Stop(Immediate), os.RemoveAll(s.root)) }

// Eventually reports whether condition comes true within Patience.
func Eventually(condition func() bool) bool {
	for deadline := time.Now().Add(Patience); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}
