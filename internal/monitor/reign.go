package monitor

import (
	"context"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

// A reign is one term of this member as the leader. All that only a leader does belongs to it, and ends with it.
type reign struct {
	m *Monitor
	// life outlasts any one call: an append must be seen to its end, even if its caller has left.
	life context.Context
	// hosts are the monitors' own.
	hosts atomic.Pointer[[]netip.Addr]

	newcomers, unrenewed bell
	tasks                sync.WaitGroup
}

func (m *Monitor) lead(ctx context.Context) {
	r := &reign{m: m, life: ctx, newcomers: newBell(), unrenewed: newBell()}
	r.hosts.Store(new([]netip.Addr))
	for name := range m.log.Histories() {
		_, release := m.hold(name) // One that is in the log stays in memory.
		release()
	}
	m.reign.Store(r)
	m.config.Logger.Info("this monitor leads")
	r.tasks.Go(r.renewLeases)
	r.tasks.Go(r.locateMembers)
	r.superviseAll()
	m.reign.Store(nil)
	r.tasks.Wait()
	m.config.Logger.Info("this monitor no longer leads")
}

// superviseAll gives each formation a goroutine of its own, so that none waits for another.
func (r *reign) superviseAll() {
	var supervised sync.Map
	for {
		for _, f := range r.m.allFormations() {
			if _, already := supervised.LoadOrStore(f, true); !already {
				r.tasks.Go(func() {
					defer supervised.Delete(f)
					r.supervise(f)
				})
			}
		}
		select {
		case <-r.newcomers:
		case <-r.life.Done():
			return
		}
	}
}

// renewLeases answers only reports that came before it made sure of its
// leadership, so a leader that has been replaced can prolong no lease.
func (r *reign) renewLeases() {
	ticker := time.NewTicker(renewInterval)
	defer ticker.Stop()
	for {
		var grants []grant
		for _, f := range r.m.allFormations() {
			grants = f.appendGrants(grants)
		}
		if len(grants) > 0 && r.m.log.Verify(r.life) == nil {
			for _, g := range grants {
				g.stream.granted.Store(g.sequence)
				g.stream.renewed.ring()
			}
		}
		select {
		case <-ticker.C:
		case <-r.unrenewed:
		case <-r.life.Done():
			return
		}
	}
}

type grant struct {
	stream   *keeperStream
	sequence uint64
}

func (f *formation) appendGrants(grants []grant) []grant {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.keepers {
		if s.received > s.granted.Load() {
			grants = append(grants, grant{s, s.received})
		}
	}
	return grants
}
