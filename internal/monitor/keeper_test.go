package monitor_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/client"
)

// A keeper has no PostgreSQL, and says that it has done whatever it is told.
type keeper struct {
	registration fsm.Registration
	link         *client.KeeperLink
	stop         func()

	mu sync.Mutex
	// stored outlasts a restart.
	stored    client.Orders
	timeline  fsm.Timeline
	reachedAt time.Time
	// amend changes each report before it is sent.
	amend func(*fsm.Report)
}

func newKeeper(formation fsm.FormationName, name fsm.NodeName) *keeper {
	return &keeper{amend: func(*fsm.Report) {}, timeline: 1, registration: fsm.Registration{
		Formation: formation, Name: name, Key: fsm.NodeKey("key" + name), Address: fsm.Address{Host: string(name) + ".example", Port: 5432},
		CandidatePriority: 50, ReplicationQuorum: true,
	}}
}

// startFormation returns keepers that have settled, with the first as the primary.
func startFormation(t testing.TB, address string, formation fsm.FormationName, names ...fsm.NodeName) (keepers []*keeper) {
	t.Helper()
	for _, name := range names {
		k := newKeeper(formation, name)
		k.start(t, address)
		k.register(t, address)
		keepers = append(keepers, k)
		await(t, dial(t, address), formation, settledWith(len(keepers)))
	}
	return keepers
}

func (k *keeper) register(t testing.TB, address string) {
	t.Helper()
	eventually(t, "the registration", func() bool {
		err := dial(t, address).Register(t.Context(), k.registration)
		if !errors.Is(err, client.ErrUnknown) {
			must(t, err)
		}
		return err == nil
	})
}

func (k *keeper) start(t testing.TB, address string) {
	k.link = dial(t, address).KeeperLink(k.registration.Formation, k.registration.Key, func() []byte { return k.orders().Copy })
	stopLink, stopLoop := background(t, k.link.Run), background(t, k.obey)
	k.stop = func() { stopLoop(); stopLink() }
}

func (k *keeper) obey(ctx context.Context) {
	heartbeat := time.NewTicker(fsm.Heartbeat)
	defer heartbeat.Stop()
	for due := true; ctx.Err() == nil; {
		orders, changed := k.link.Orders()
		if k.store(orders) || due {
			k.link.Report(k.report())
		}
		select {
		case <-changed:
			due = false
		case <-heartbeat.C:
			due = true
		case <-ctx.Done():
		}
	}
}

func (k *keeper) store(orders client.Orders) (assigned bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	a, before := orders.Assignment, k.stored.Assignment
	if a.Revision < before.Revision {
		return false
	}
	if a.State != before.State {
		k.reachedAt = time.Now()
	}
	k.stored, k.timeline = orders, max(k.timeline, a.Timeline, a.Upstream.Position.Timeline)
	return a.Revision != before.Revision
}

func (k *keeper) report() fsm.Report {
	k.mu.Lock()
	defer k.mu.Unlock()
	a, position := k.stored.Assignment, fsm.Position{Timeline: k.timeline, LSN: 1 << 24}
	r := fsm.Report{
		State: a.State, Done: a.Revision, DetachedFor: time.Since(k.reachedAt), Server: fsm.ServerInRecovery, SystemID: 7, MajorVersion: 18,
		Position: position, Upstream: a.Upstream.Chosen, Streaming: a.Upstream.Chosen != 0,
		Confirmed: a.Confirm, ConfirmedAt: position, Checkpointed: a.Checkpoint,
	}
	switch {
	case a.State.Writable():
		r.Server = fsm.ServerWritable
		for _, peer := range a.Peers {
			r.Standbys = append(r.Standbys, fsm.StandbyReport{Name: peer.Name, Flushed: position.LSN})
		}
	case a.State.Stopping():
		r.Server = fsm.ServerStopped
	case !r.Streaming:
		r.EndOfWAL = position
	}
	k.amend(&r)
	return r
}

func (k *keeper) orders() client.Orders {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.stored
}

func (k *keeper) say(amend func(*fsm.Report)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.amend = amend
}

// lose stops the primary's keeper, and has the others bear witness.
func lose(primary *keeper, standbys ...*keeper) {
	primary.stop()
	for _, k := range standbys {
		upstream := k.orders().Assignment.Upstream.Chosen
		k.say(func(r *fsm.Report) {
			if r.Upstream == upstream {
				r.Streaming, r.UpstreamSilentFor = false, time.Hour
			}
		})
	}
}

func (k *keeper) awaitRenewal(t testing.TB) {
	t.Helper()
	asked := time.Now()
	eventually(t, "a renewal for "+string(k.registration.Name), func() bool {
		orders := k.orders()
		return orders.Renewal.At.After(asked) && orders.Renewal.Revision == orders.Assignment.Revision
	})
}
