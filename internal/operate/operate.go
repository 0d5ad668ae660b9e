// Package operate carries an operator's command through to its end: a monitor
// answers once a command is logged, which is before anything has happened. It
// must decide nothing about a formation, and never sends a command twice.
package operate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/client"
)

const (
	// retryPause separates attempts to reach a monitor.
	retryPause = 100 * time.Millisecond
	// lookTimeout bounds a query that only serves to explain a delay.
	lookTimeout = time.Second
)

// Formation is one formation, as an operator reaches it.
type Formation struct {
	Monitors *client.Client
	Name     fsm.FormationName
	// Timeout bounds the wait for a command's end.
	Timeout time.Duration
	// Progress is told of each step, for a person to read.
	Progress func(step string)
}

// watch returns the first status, from a revision on, that satisfies done.
// It outlasts any loss of the monitors. When ctx ends it returns the last status that it saw.
func (f Formation) watch(ctx context.Context, from fsm.Revision, done func(fsm.Status) bool) (last fsm.Status, err error) {
	for {
		failure := f.Monitors.Watch(ctx, f.Name, func(status fsm.Status) bool {
			last = status
			return status.Revision >= from && done(status)
		})
		if !errors.Is(failure, client.ErrUnreachable) {
			return last, failure
		}
		select {
		case <-ctx.Done():
			return last, failure
		case <-time.After(retryPause):
		}
	}
}

// await is watch within the timeout. Past it, the error says what is missing.
func (f Formation) await(ctx context.Context, from fsm.Revision, goal string, done func(fsm.Status) bool) (fsm.Status, error) {
	limited, cancel := context.WithTimeout(ctx, f.Timeout)
	defer cancel()
	status, err := f.watch(limited, from, done)
	if err != nil && limited.Err() != nil {
		err = f.gaveUp(ctx, goal)
	}
	return status, err
}

// gaveUp explains a wait that was cut short, by the timeout or by the end of ctx.
func (f Formation) gaveUp(ctx context.Context, goal string) error {
	if ctx.Err() != nil {
		return fmt.Errorf("interrupted while waiting for %s; the monitor carries on\n  see how far it is: %s", goal, f.ctl("show state"))
	}
	return fmt.Errorf("gave up after %s (--timeout) of waiting for %s\n  %s", f.Timeout, goal, strings.Join(f.obstacles(ctx), "\n  "))
}

func (f Formation) status(ctx context.Context) (fsm.Status, error) {
	statuses, err := f.Monitors.Status(ctx, f.Name, client.At{})
	if err != nil || len(statuses) == 0 {
		return fsm.Status{}, err
	}
	return statuses[0], nil
}

// obstacles asks anew, because the last status may come from a monitor that has since been lost.
func (f Formation) obstacles(ctx context.Context) []string {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	status, err := f.status(ctx)
	if err != nil {
		return []string{err.Error()}
	}
	lines := []string{fmt.Sprintf("nodes registered: %d", len(status.Nodes))}
	for _, node := range status.Nodes {
		lines = append(lines, describe(node))
	}
	return slices.Concat(lines, status.Diagnosis, []string{"the monitor carries on; see how far it is: " + f.ctl("show state")})
}

func describe(node fsm.NodeStatus) string {
	text := fmt.Sprintf("%s is %s", node.Name, node.Reported)
	if node.Reported != node.Assigned {
		text += fmt.Sprintf(", and has to become %s", node.Assigned)
	}
	return strings.Join(append([]string{text}, Remarks(node)...), "; ")
}

// Remarks says what is worth knowing of a node beyond its states.
func Remarks(node fsm.NodeStatus) []string {
	if !node.Reporting {
		return []string{"its keeper is silent"}
	}
	return slices.DeleteFunc([]string{node.Activity, node.Problem}, func(text string) bool { return text == "" })
}

func (f Formation) ctl(command string) string {
	if f.Name == "default" {
		return "ctl " + command
	}
	return fmt.Sprintf("ctl %s --formation %s", command, f.Name)
}

func find(status fsm.Status, name fsm.NodeName) (fsm.NodeStatus, bool) {
	for _, node := range status.Nodes {
		if strings.EqualFold(string(node.Name), string(name)) {
			return node, true
		}
	}
	return fsm.NodeStatus{}, false
}

func reached(node fsm.NodeStatus, state fsm.State) bool {
	return node.Assigned == state && node.Reported == state
}

// settled also waits for the reported states to be logged, so that `show state` agrees.
func settled(status fsm.Status) bool {
	return status.Settled && !slices.ContainsFunc(status.Nodes, func(node fsm.NodeStatus) bool {
		return node.Reported != node.Assigned && node.Assigned != fsm.Maintenance
	})
}

// hampered reports whether the formation cannot settle until something is mended.
func hampered(status fsm.Status) bool {
	return status.Changing || slices.ContainsFunc(status.Nodes, func(node fsm.NodeStatus) bool {
		return !node.Healthy && node.Assigned != fsm.Maintenance
	})
}
