package lab

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/lab/sandbox"
)

// TryCtl runs ctl against the lab's monitors. A refusal is a result, not an error.
func (l *Lab) TryCtl(ctx context.Context, args ...string) (sandbox.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*Patience)
	defer cancel()
	return l.App.Run(ctx, sandbox.Command{
		Args: append([]string{l.Program("ctl")}, args...),
		Env:  append(l.CtlEnv(), l.env...),
	})
}

// CtlEnv is the variables that aim ctl at the lab.
func (l *Lab) CtlEnv() []string {
	return []string{"PGBATON_MONITOR=" + l.MonitorList(), "PGBATON_INSECURE=true", "PGBATON_LOG_LEVEL=error"}
}

// Ctl runs ctl, fails if it does, and returns its standard output.
func (l *Lab) Ctl(ctx context.Context, args ...string) (string, error) {
	result, err := l.TryCtl(ctx, args...)
	if err == nil && result.Status != 0 {
		err = fmt.Errorf("ctl %s: exit status %d\n%s", strings.Join(args, " "), result.Status, strings.TrimSpace(result.Stderr))
	}
	return result.Stdout, err
}

func show[Row NodeState | Event | Member | URI](ctx context.Context, l *Lab, args ...string) (rows []Row, err error) {
	output, err := l.Ctl(ctx, slices.Concat([]string{"show"}, args, []string{"--json"})...)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal([]byte(output), &rows); err != nil {
		return nil, fmt.Errorf("reading ctl show %s: %w", args[0], err)
	}
	return rows, nil
}

// NodeState is a row of ctl show state.
type NodeState struct {
	Formation fsm.FormationName
	Name      string
	Host      string
	Port      int
	Reported  fsm.State `json:"reported_state"`
	Assigned  fsm.State `json:"assigned_state"`
	Timeline  fsm.Timeline
	LSN       fsm.LSN
	Healthy   bool
}

// Leads reports whether the node is the primary, by its own word and the monitor's.
func (s NodeState) Leads() bool { return s.Reported.Writable() && s.Assigned.Writable() }

// State runs ctl show state.
func (l *Lab) State(ctx context.Context, flags ...string) ([]NodeState, error) {
	return show[NodeState](ctx, l, append([]string{"state"}, flags...)...)
}

// Primary is the node that the monitor takes for a formation's primary now.
func (l *Lab) Primary(ctx context.Context, formation fsm.FormationName) (*Node, error) {
	states, err := l.State(ctx, "--formation", string(formation))
	if err != nil {
		return nil, err
	}
	for _, n := range l.NodesOf(formation) {
		if slices.ContainsFunc(states, func(s NodeState) bool { return s.Name == n.Name && s.Leads() }) {
			return n, nil
		}
	}
	return nil, fmt.Errorf("formation %s has no primary", formation)
}

// Event is a row of ctl show events.
type Event struct {
	Revision    fsm.Revision
	Time        time.Time
	Formation   fsm.FormationName
	Type        fsm.EventType
	Description string
}

// Events runs ctl show events.
func (l *Lab) Events(ctx context.Context, flags ...string) ([]Event, error) {
	return show[Event](ctx, l, append([]string{"events"}, flags...)...)
}

// URI is a row of ctl show uri.
type URI struct{ Type, Name, URI string }

// URIs runs ctl show uri.
func (l *Lab) URIs(ctx context.Context) ([]URI, error) { return show[URI](ctx, l, "uri") }

// FormationURI is the connection string that lists every node of a formation.
func (l *Lab) FormationURI(ctx context.Context, formation fsm.FormationName) (string, error) {
	uri, err := l.Ctl(ctx, "show", "uri", "--formation", string(formation))
	return strings.TrimSpace(uri), err
}
