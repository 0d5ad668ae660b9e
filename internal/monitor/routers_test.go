package monitor_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/client"
	"github.com/pgbaton/pgbaton/internal/monitor"
)

func TestASwitchoverWaitsForLiveRoutersOnly(t *testing.T) {
	t.Parallel()
	m := start(t, monitor.Config{})
	c, primary := dial(t, m.address), startFormation(t, m.address, "default", "a", "b")[0]
	_, err := c.Set(t.Context(), "default", fsm.Setting{Key: "drain-timeout", Value: "1h"})
	must(t, err)

	frozen, live := c.RouterLink("default", "frozen.example:6432"), c.RouterLink("default", "0.0.0.0:6432")
	background(t, frozen.Run)
	background(t, live.Run)
	var drained atomic.Uint64
	background(t, func(ctx context.Context) {
		for ticks := time.Tick(20 * time.Millisecond); ctx.Err() == nil; <-ticks {
			live.Report(client.RouterReport{Drained: fsm.Revision(drained.Load()), Sessions: 3})
		}
	})
	eventually(t, "a live router and a frozen one", func() bool {
		routers, err := c.Routers(t.Context(), "default")
		must(t, err)
		return len(routers) == 2 && routers[0].Address == "127.0.0.1:6432" && routers[0].Sessions == 3 && routers[0].Healthy && !routers[1].Healthy
	})

	_, err = c.Switchover(t.Context(), "default", "b")
	must(t, err)
	var topology fsm.Topology
	eventually(t, "the request to drain", func() bool { topology, _ = live.Topology(); return topology.Drain != 0 })
	drained.Store(uint64(topology.Drain - 1))
	primary.awaitRenewal(t)
	primary.awaitRenewal(t)
	if state := primary.orders().Assignment.State; state != fsm.Primary {
		t.Fatalf("the primary was told %s while a router had only answered an older request", state)
	}
	drained.Store(uint64(topology.Drain))
	eventually(t, "the new primary", func() bool { topology, _ = live.Topology(); return topology.Primary.Name == "b" && topology.Drain == 0 })
}
