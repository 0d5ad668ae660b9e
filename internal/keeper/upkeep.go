package keeper

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/client"
	"github.com/pgbaton/pgbaton/internal/keeper/plan"
	"github.com/pgbaton/pgbaton/internal/postgres"
)

const (
	upkeepInterval   = time.Second
	overrideInterval = 250 * time.Millisecond
	// maxLearnedMonitors bounds the addresses stored as monitors come and go.
	maxLearnedMonitors = 16
)

// chore names a piece of upkeep.
type chore string

// upkeep is the work that no assignment waits for. Each chore has a goroutine, so one that hangs holds up no other.
type upkeep struct {
	*Keeper
	link *client.KeeperLink

	diskStall, postmasterStall atomic.Int64 // durations
	stopping                   atomic.Int64 // a postmaster
	overridden                 atomic.Bool
	serving, writable          atomic.Bool

	mutex    sync.Mutex
	failures map[chore]string
}

func (u *upkeep) run(ctx context.Context) {
	var tasks sync.WaitGroup
	tasks.Go(func() { u.server.KeepAdmitting(ctx, func(err error) { u.note("pg_hba.conf", err) }) })
	tasks.Go(func() { every(ctx, fsm.Heartbeat, func() { u.stopping.Store(int64(u.server.StoppingUnasked())) }) })
	tasks.Go(func() { every(ctx, overrideInterval, u.watchQuorum) })
	tasks.Go(func() { every(ctx, upkeepInterval, func() { u.probePostmaster(ctx) }) })
	for name, do := range map[chore]func(context.Context) error{
		"disk":     u.probeDisk,
		"slots":    u.tendSlots,
		"settings": func(context.Context) error { return u.server.CheckOverrides() },
		"files":    func(context.Context) error { return u.server.Tidy(u.writable.Load()) },
		"monitors": func(context.Context) error { return u.storeMonitors() },
	} {
		tasks.Go(func() { every(ctx, upkeepInterval, func() { u.note(name, do(ctx)) }) })
	}
	tasks.Wait()
}

func every(ctx context.Context, interval time.Duration, do func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		do()
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

func (u *upkeep) see(facts plan.Facts) {
	u.writable.Store(facts.Server == fsm.ServerWritable)
	u.serving.Store(!facts.Unanswered && facts.Server != fsm.ServerStopped)
}

func (u *upkeep) note(name chore, err error) {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	switch former, failed := u.failures[name]; {
	case err == nil && failed:
		delete(u.failures, name)
		u.log.Info("problem gone", "with", name)
	case err != nil && err.Error() != former:
		u.failures[name] = err.Error()
		u.log.Warn("problem", "with", name, "error", err)
	}
}

func (u *upkeep) problems() []string {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	return slices.Sorted(maps.Values(u.failures))
}

// complete adds the facts that take the disk to find, which the observer must not wait for.
func (u *upkeep) complete(facts plan.Facts) plan.Facts {
	facts.StalledFor = time.Duration(max(u.diskStall.Load(), u.postmasterStall.Load()))
	facts.Stopping = facts.Incarnation != 0 && u.stopping.Load() == int64(facts.Incarnation)
	facts.Overridden = u.overridden.Load()
	return facts
}

func (u *upkeep) watchQuorum() {
	overridden := u.server.CheckQuorumOverrides() != nil
	if u.overridden.Load() && !overridden {
		u.server.Reload() // the override is in force until then
	}
	u.overridden.Store(overridden)
}

func (u *upkeep) probeDisk(ctx context.Context) error {
	defer u.diskStall.Store(0)
	return u.server.ProbeDisk(ctx, func(waited time.Duration) { u.diskStall.Store(int64(waited)) })
}

func (u *upkeep) probePostmaster(ctx context.Context) {
	defer u.postmasterStall.Store(0)
	u.server.ProbePostmaster(ctx, func(waited time.Duration) { u.postmasterStall.Store(int64(waited)) })
}

func (u *upkeep) tendSlots(ctx context.Context) error {
	orders, _ := u.link.Orders()
	if !u.serving.Load() || orders.Assignment.State == fsm.Maintenance {
		return nil
	}
	reached := postgres.Reached{}
	for _, peer := range orders.Assignment.Peers {
		reached[peer.Slot] = orders.Positions[peer.Name].LSN
	}
	asking, cancel := context.WithTimeout(ctx, queryPatience)
	defer cancel()
	if err := u.server.TendSlots(asking, reached); ctx.Err() == nil {
		return err
	}
	return nil
}

// storeMonitors lets the keeper start while the monitors that it was given are down.
func (u *upkeep) storeMonitors() error {
	given, stored := u.config.Monitors, u.store.current()
	learned := slices.DeleteFunc(u.monitors.Monitors(), func(address string) bool { return slices.Contains(given, address) })
	learned = learned[max(0, len(learned)-maxLearnedMonitors):]
	if slices.Equal(stored.GivenMonitors, given) && slices.Equal(stored.LearnedMonitors, learned) {
		return nil
	}
	return u.store.update(func(s *state) { s.GivenMonitors, s.LearnedMonitors = given, learned })
}
