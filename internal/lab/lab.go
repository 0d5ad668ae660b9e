// Package lab runs real, throw-away clusters for tests, the demo and drills.
// It drives the programs as an operator does, through their command line and
// its JSON, and must never reach into them or touch a cluster that it did not make.
package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/pgbaton/pgbaton/internal/lab/sandbox"
	"github.com/pgbaton/pgbaton/internal/postgres"
)

// Spec describes a cluster.
type Spec struct {
	sandbox.Options
	// Programs is the directory of monitor, keeper and ctl. By default it is that of this executable.
	Programs string
	// PGBindir is PostgreSQL's. By default it is $PGBATON_PG_BINDIR, or else the keepers find it.
	PGBindir string
	// Monitors and Nodes count the hosts of each kind. There is always a router, on a host of its own.
	Monitors, Nodes int
}

// Lab is a cluster. Its lists are not guarded: add to them from one goroutine.
type Lab struct {
	*sandbox.Sandbox
	Monitors []*Monitor
	Nodes    []*Node
	Router   *Router
	// App is the host of the router, of the application and of the operator.
	App      *sandbox.Host
	Postgres postgres.Programs

	env     []string
	names   map[string]struct{}
	servers []*Server
}

// Open lays a cluster out, and starts nothing. The caller must Close it.
func Open(ctx context.Context, spec Spec) (*Lab, error) {
	l := &Lab{names: map[string]struct{}{}}
	if err := l.findPostgres(ctx, spec.PGBindir); err != nil {
		return nil, err
	}
	var err error
	if l.Sandbox, err = sandbox.Open(spec.Options); err != nil {
		return nil, err
	}
	if err := l.layOut(spec); err != nil {
		return nil, errors.Join(err, l.Sandbox.Close())
	}
	return l, nil
}

func (l *Lab) findPostgres(ctx context.Context, bindir string) error {
	if bindir == "" {
		bindir = os.Getenv("PGBATON_PG_BINDIR")
	}
	installed, err := postgres.FindPrograms(ctx, bindir, 0)
	if err != nil {
		return err
	}
	l.Postgres = installed[0]
	// Nothing else is passed on: the caller's variables could aim the programs at a real cluster.
	l.env = []string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C"}
	if bindir != "" {
		l.env = append(l.env, "PGBATON_PG_BINDIR="+l.Postgres.Dir)
	}
	return nil
}

func (l *Lab) layOut(spec Spec) (err error) {
	if err = l.copyPrograms(spec.Programs); err != nil {
		return err
	}
	if l.App, err = l.AddHost("app"); err != nil {
		return err
	}
	for range spec.Monitors {
		if _, err = l.AddMonitor(); err != nil {
			return err
		}
	}
	for range spec.Nodes {
		if _, err = l.AddNode(DefaultFormation); err != nil {
			return err
		}
	}
	l.Router, err = l.AddRouter(DefaultFormation)
	return err
}

// copyPrograms puts them where an unprivileged user can run them.
func (l *Lab) copyPrograms(from string) error {
	if from == "" {
		self, err := os.Executable()
		if err != nil {
			return err
		}
		from = filepath.Dir(self)
	}
	if err := l.Mkdir(l.Program("")); err != nil {
		return err
	}
	for _, name := range []string{"monitor", "keeper", "ctl"} {
		if err := l.Install(filepath.Join(from, name), l.Program(name)); err != nil {
			return fmt.Errorf("%w\n  monitor, keeper and ctl must be in one directory, as make build leaves them", err)
		}
	}
	return nil
}

// Program is the path of the lab's copy of monitor, keeper or ctl.
func (l *Lab) Program(name string) string { return filepath.Join(l.Dir, "bin", name) }

// PGProgram is the path of one of PostgreSQL's programs.
func (l *Lab) PGProgram(name string) string { return filepath.Join(l.Postgres.Dir, name) }

// Run runs a program on a host to its end, in the environment that the servers have.
func (l *Lab) Run(ctx context.Context, host *sandbox.Host, args ...string) (sandbox.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	return host.Run(ctx, sandbox.Command{Args: args, Env: l.env})
}

// Start starts every server that is not running, and waits until the cluster serves.
func (l *Lab) Start(ctx context.Context) error {
	if err := l.Revive(); err != nil {
		return err
	}
	return l.Settle(ctx)
}

// Revive starts every server that is not running.
func (l *Lab) Revive() (err error) {
	for _, server := range l.servers {
		err = errors.Join(err, server.Start())
	}
	return err
}

// Close removes the cluster. If $PGBATON_KEEP_LOGS names a directory, the logs are first copied there.
func (l *Lab) Close() error {
	var err error
	if dir := os.Getenv("PGBATON_KEEP_LOGS"); dir != "" {
		err = l.saveLogs(filepath.Join(dir, filepath.Base(l.Dir)))
	}
	return errors.Join(err, l.Sandbox.Close())
}
