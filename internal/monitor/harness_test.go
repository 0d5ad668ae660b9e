package monitor_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/client"
	"github.com/pgbaton/pgbaton/internal/monitor"
)

const patience = 60 * time.Second

// running is a monitor in this process.
type running struct {
	config  monitor.Config
	address string
	cancel  context.CancelFunc
	ended   chan struct{}
	err     error
}

func start(t testing.TB, config monitor.Config) *running {
	t.Helper()
	if config.DataDir == "" {
		config.DataDir = t.TempDir()
	}
	if config.Listen == "" {
		config.Listen = "127.0.0.1:0"
	}
	if config.Insecure = true; config.Logger == nil {
		config.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	}
	m, err := monitor.Open(t.Context(), config)
	must(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	config.Listen = m.LocalAddress()
	r := &running{config: config, address: m.Address(), cancel: cancel, ended: make(chan struct{})}
	go func() { r.err = m.Run(ctx); close(r.ended) }()
	t.Cleanup(r.stop)
	return r
}

func (r *running) stop() { r.cancel(); <-r.ended }

// failure waits for the monitor to stop by itself.
func (r *running) failure(t testing.TB) error {
	t.Helper()
	select {
	case <-r.ended:
	case <-time.After(patience):
		t.Fatal("the monitor goes on running")
	}
	return r.err
}

func dial(t testing.TB, addresses ...string) *client.Client {
	t.Helper()
	c, err := client.New(client.Config{Monitors: addresses, Insecure: true, Actor: "tester", Patience: patience})
	must(t, err)
	return c
}

// startGroup returns three voters, and a client that knows them all.
func startGroup(t testing.TB, first monitor.Config) ([]*running, *client.Client) {
	t.Helper()
	group := []*running{start(t, first)}
	for range 2 {
		group = append(group, start(t, monitor.Config{Join: []string{group[0].address}}))
	}
	c := dial(t, group[0].address)
	awaitVoters(t, c, group...)
	return group, c
}

// awaitVoters waits until the group is exactly those monitors, and returns its leader.
func awaitVoters(t testing.TB, c *client.Client, want ...*running) (leader *running) {
	t.Helper()
	eventually(t, fmt.Sprint(len(want), " voters"), func() bool {
		members, err := c.Members(t.Context())
		must(t, err)
		for _, m := range members {
			i := slices.IndexFunc(want, func(r *running) bool { return r.address == m.Address })
			if i < 0 || !m.Voter || m.Answering == nil || !*m.Answering {
				return false
			}
			if m.Leader {
				leader = want[i]
			}
		}
		return len(members) == len(want) && leader != nil
	})
	return leader
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one with %q", err, part)
		}
	}
}

func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// background runs a task until the test ends, or the returned function is called.
func background(t testing.TB, task func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var done sync.WaitGroup
	done.Go(func() { task(ctx) })
	stop = func() { cancel(); done.Wait() }
	t.Cleanup(stop)
	return stop
}

func await(t testing.TB, c *client.Client, name fsm.FormationName, wanted func(fsm.Status) bool) (last fsm.Status) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	if err := c.Watch(ctx, name, func(s fsm.Status) bool { last = s; return wanted(s) }); err != nil {
		t.Fatalf("%v; the last status: %+v", err, last)
	}
	return last
}

func settledWith(nodes int) func(fsm.Status) bool {
	return func(s fsm.Status) bool {
		return s.Settled && len(s.Nodes) == nodes && !slices.ContainsFunc(s.Nodes, func(n fsm.NodeStatus) bool { return n.Reported != n.Assigned })
	}
}

func events(t testing.TB, c *client.Client, query client.EventQuery) (all []client.Event) {
	t.Helper()
	must(t, c.Events(t.Context(), query, func(e client.Event) bool { all = append(all, e); return false }))
	return all
}

func described(all []client.Event, kind fsm.EventType) (descriptions []string) {
	for _, e := range all {
		if e.Type == kind {
			descriptions = append(descriptions, e.Description)
		}
	}
	return descriptions
}
