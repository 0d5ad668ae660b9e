package eventlog

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
)

const patience = 60 * time.Second

// member is a Log with its port, and with a reign that only notes that it has begun.
type member struct {
	*Log
	ready atomic.Bool
	stop  func()
}

func tryOpen(t *testing.T, config Config) (*member, error) {
	t.Helper()
	listen := config.Advertise
	if listen == "" {
		listen = "127.0.0.1:0"
	}
	port, err := Listen(t.Context(), listen)
	if err != nil {
		t.Fatal(err)
	}
	config.Port, config.Advertise, config.Changed = port, port.Addr().String(), func(fsm.FormationName) {}
	config.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	log, err := Open(config)
	if err != nil {
		port.Release()
		return nil, err
	}
	m := &member{Log: log}
	var leading sync.WaitGroup
	leading.Go(func() {
		log.Lead(context.Background(), func(ctx context.Context) { m.ready.Store(true); <-ctx.Done(); m.ready.Store(false) })
	})
	m.stop = sync.OnceFunc(func() { _ = log.Close(); port.Release(); leading.Wait() })
	t.Cleanup(m.stop)
	return m, nil
}

func open(t *testing.T, config Config) *member {
	t.Helper()
	m, err := tryOpen(t, config)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func openLeader(t *testing.T, config Config) *member {
	t.Helper()
	return leaderOf(t, open(t, config))
}

func leaderOf(t *testing.T, members ...*member) (leader *member) {
	t.Helper()
	eventually(t, "a leader", func() bool {
		for _, leader = range members {
			if leader.ready.Load() && leader.Verify(t.Context()) == nil {
				return true
			}
		}
		return false
	})
	return leader
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one with %q", err, part)
		}
	}
}

var epoch = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)

// next proposes a formation's creation, or else one more admitted host. Its time is epoch plus a second for each host.
func next(t *testing.T, name fsm.FormationName, h History) Proposal {
	t.Helper()
	hosts := len(h.Formation.Admitted)
	p := Proposal{Formation: name, DecidedOn: h.Revision(), Time: epoch.Add(time.Duration(hosts+1) * time.Second)}
	if p.Events = fsm.Admit(h.Formation, netip.MustParseAddr(fmt.Sprintf("127.1.%d.%d", hosts/256, hosts%256))); h.Revision() == 0 {
		var err error
		p.Time = epoch
		p.Events, err = fsm.Register(h.Formation, fsm.Observations{}, epoch, fsm.Registration{
			Formation: name, Name: "a", Key: "key", Address: fsm.Address{Host: "a.example", Port: 5432}, CandidatePriority: 50,
		})
		must(t, err)
	}
	return p
}

func (m *member) grow(t *testing.T, name fsm.FormationName, appends int) {
	t.Helper()
	for range appends {
		must(t, m.Append(t.Context(), next(t, name, m.History(name))))
	}
}
