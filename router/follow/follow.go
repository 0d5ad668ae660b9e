// Package follow keeps a router's topology in step with a group of pgbaton
// monitors. It is all that a Go program needs, beside package router, to embed
// one. It never decides who the primary is, and while no monitor answers the last one stands.
package follow

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"sync"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/client"
	"github.com/pgbaton/pgbaton/internal/wire"
	"github.com/pgbaton/pgbaton/router"
)

// Config says what to follow.
type Config struct {
	// Monitors has the HOST:PORT of at least one monitor. The others are learned from it.
	Monitors []string
	// Formation is "default" if it is empty.
	Formation string
	// Advertise is the HOST:PORT where clients reach the router, for ctl to show. An
	// empty or unspecified host stands for the one that the monitors see. It may be left out.
	Advertise string
	// Insecure must be set: connections to the monitors are not encrypted.
	Insecure bool
	// Logger is told when a monitor is lost or found. Nil discards that.
	Logger *slog.Logger
}

// Run feeds r until ctx ends, and then returns nil. Only a wrong Config is an
// error: monitors that do not answer are dialled again for as long as it takes.
func Run(ctx context.Context, r *router.Router, config Config) error {
	formation, err := fsm.ParseFormationName(cmp.Or(config.Formation, "default"))
	if err != nil {
		return err
	}
	monitors, err := client.New(client.Config{Monitors: config.Monitors, Insecure: config.Insecure, Logger: config.Logger})
	if err != nil {
		return err
	}
	f := follower{router: r, link: monitors.RouterLink(formation, config.Advertise), drained: make(chan fsm.Revision), stopDrain: func() {}}
	r.SetTopology(router.Topology{Reason: fmt.Sprintf("no monitor has answered, or none knows a formation called %s", formation)})
	f.tasks.Go(func() { f.link.Run(ctx) })
	f.run(ctx)
	f.tasks.Wait()
	return nil
}

type follower struct {
	router *router.Router
	link   *client.RouterLink
	tasks  sync.WaitGroup

	topology fsm.Topology
	// drained delivers the request that the router has drained for, and answered keeps it.
	drained   chan fsm.Revision
	answered  fsm.Revision
	stopDrain context.CancelFunc
	// drainEnds fires if the monitor never says how the drain ended.
	drainEnds <-chan time.Time
}

func (f *follower) run(ctx context.Context) {
	heartbeat := time.NewTicker(wire.RouterHeartbeat)
	defer heartbeat.Stop()
	for ctx.Err() == nil {
		topology, changed := f.link.Topology()
		if topology.Revision != 0 && !reflect.DeepEqual(topology, f.topology) { // A new group may use a revision again.
			f.apply(ctx, topology)
		}
		f.report()
		select {
		case <-changed:
		case f.answered = <-f.drained:
		case <-f.drainEnds:
			f.stopDrain()
			f.answered, f.drainEnds = 0, nil
			f.route()
		case <-heartbeat.C:
		case <-ctx.Done():
		}
	}
}

func (f *follower) apply(ctx context.Context, t fsm.Topology) {
	newDrain := t.Drain != f.topology.Drain
	if f.topology = t; newDrain {
		f.stopDrain()
		f.drainEnds = nil
	}
	if newDrain && t.Drain != 0 {
		f.drainEnds = time.After(t.DrainFor)
		defer f.awaitDrain(ctx, t.Drain)
	}
	f.route()
}

func (f *follower) route() {
	t := &f.topology
	f.router.SetTopology(router.Topology{
		Epoch: uint64(t.Epoch), Primary: node(t.Primary), Standbys: wire.Each(t.Standbys, node), Draining: f.drainEnds != nil, Reason: t.Reason,
	})
}

func (f *follower) awaitDrain(ctx context.Context, request fsm.Revision) {
	ctx, f.stopDrain = context.WithCancel(ctx)
	f.tasks.Go(func() {
		if f.router.WaitDrained(ctx) == nil {
			select {
			case f.drained <- request:
			case <-ctx.Done():
			}
		}
	})
}

func (f *follower) report() {
	stats := f.router.Stats()
	f.link.Report(client.RouterReport{
		Revision: f.topology.Revision, Drained: f.answered,
		Sessions: uint64(stats.Sessions), Waiting: uint64(stats.Waiting), Held: stats.Held, Moved: stats.Moved, Failed: stats.Failed,
	})
}

func node(peer fsm.Peer) router.Node {
	if peer.Name == "" {
		return router.Node{}
	}
	return router.Node{Name: string(peer.Name), Addr: peer.Address.String()}
}
