package lab

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/lab/sandbox"
)

// DefaultFormation is the formation of a Spec's nodes and router.
const DefaultFormation fsm.FormationName = "default"

// Node is a keeper and its PostgreSQL, on a host of their own.
type Node struct {
	*Server
	Formation        fsm.FormationName
	PGData, StateDir string
}

// AddNode lays out a node.
func (l *Lab) AddNode(formation fsm.FormationName) (*Node, error) {
	server, err := l.addServer(l.nextName("node"), nil)
	if err != nil {
		return nil, err
	}
	dir := server.Host.Dir
	n := &Node{Server: server, Formation: formation, PGData: filepath.Join(dir, "pgdata"), StateDir: filepath.Join(dir, "state")}
	n.With(l.Program("keeper"), "run", "--insecure", "--auth", "trust", "--monitor", l.MonitorList(), "--formation", string(formation),
		"--name", n.Name, "--pgdata", n.PGData, "--state-dir", n.StateDir, "--hostname", n.Host.IP, "--pgport", strconv.Itoa(n.Port))
	l.Nodes = append(l.Nodes, n)
	return n, nil
}

// NodesOf lists the nodes of a formation.
func (l *Lab) NodesOf(formation fsm.FormationName) []*Node {
	return slices.DeleteFunc(slices.Clone(l.Nodes), func(n *Node) bool { return n.Formation != formation })
}

// PostgresTasks lists the processes of the node's PostgreSQL.
func (n *Node) PostgresTasks() ([]sandbox.Task, error) {
	tasks, err := n.Host.Tasks()
	return slices.DeleteFunc(tasks, func(task sandbox.Task) bool { return task.Program != "postgres" }), err
}

// Postmaster finds the process that was started as postgres -D, unlike its children.
func (n *Node) Postmaster() (sandbox.Task, error) {
	tasks, err := n.PostgresTasks()
	if err != nil {
		return sandbox.Task{}, err
	}
	for _, task := range tasks {
		hasParent := slices.ContainsFunc(tasks, func(other sandbox.Task) bool { return other.PID == task.Parent })
		if !hasParent && strings.Contains(task.Title, " -D ") {
			return task, nil
		}
	}
	return sandbox.Task{}, fmt.Errorf("%s: %w", n.Name, ErrNoPostgres)
}

// KillPostmaster kills the postmaster alone, and leaves its children to find out.
func (n *Node) KillPostmaster() error {
	postmaster, err := n.Postmaster()
	if err != nil {
		return err
	}
	return n.Host.Signal(syscall.SIGKILL, postmaster)
}

// KillPostgres kills every process of PostgreSQL, and spares the keeper.
func (n *Node) KillPostgres() error {
	tasks, err := n.PostgresTasks()
	if err == nil && len(tasks) == 0 {
		return fmt.Errorf("%s: %w", n.Name, ErrNoPostgres)
	}
	return errors.Join(err, n.Host.Signal(syscall.SIGKILL, tasks...))
}

// ErrNoPostgres says that there was nothing to kill.
var ErrNoPostgres = errors.New("PostgreSQL is not running")

func (n *Node) postgresLogPath() string {
	return n.lab.Inside(filepath.Join(n.StateDir, "postgres.log"))
}

// PostgresLog is all that the node's PostgreSQL has printed.
func (n *Node) PostgresLog() string { return readLog(n.postgresLogPath()) }

// Router is a keeper router on the application's host.
type Router struct{ *Server }

// AddRouter lays out a router.
func (l *Lab) AddRouter(formation fsm.FormationName) (*Router, error) {
	server, err := l.addServer(l.nextName("router"), l.App)
	if err != nil {
		return nil, err
	}
	server.With(l.Program("keeper"), "router", "--insecure", "--auth", "trust", "--monitor", l.MonitorList(),
		"--formation", string(formation), "--listen", server.Addr())
	return &Router{server}, nil
}
