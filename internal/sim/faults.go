package sim

import (
	"slices"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
)

// A fault breaks something on or around a host, and returns what mends it.
type fault struct {
	name   string
	inject func(h *host) (mend func())
}

func nothingToMend() {}

var (
	killPostgres = fault{"kill postgres", func(h *host) func() {
		h.server.stop()
		h.keeper.wake()
		return nothingToMend
	}}
	// killInSubtransactions spares a standby that the formation might need before it has a primary again.
	killInSubtransactions = fault{"kill postgres in subtransactions", func(h *host) func() {
		s := &h.server
		s.snapshotPending = s.snapshotPending || s.state == fsm.ServerWritable || s.up() && h.world.judge.settled()
		return killPostgres.inject(h)
	}}
	// overrideQuorum is an operator's ALTER SYSTEM. What is acknowledged before the monitor hears of it is outside the promises.
	overrideQuorum = fault{"override the quorum", func(h *host) func() {
		h.server.overridden = true
		h.keeper.wake()
		return func() { h.server.overridden = false }
	}}
	startPostgres = fault{"start postgres by hand", func(h *host) func() {
		if !h.server.torn {
			h.server.start(false)
		}
		return nothingToMend
	}}
	freezePostgres = fault{"freeze postgres", func(h *host) func() {
		h.server.frozen = h.server.running()
		return func() { h.server.frozen = false }
	}}
	killKeeper = fault{"kill keeper", func(h *host) func() {
		h.keeper.crash()
		return h.keeper.start
	}}
	freezeKeeper = fault{"freeze keeper", func(h *host) func() {
		h.keeper.frozen = h.keeper.planner != nil
		return h.keeper.thaw
	}}
	stallDisk = fault{"stall disk", func(h *host) func() {
		h.stalled, h.stalledAt = true, h.world.now
		return func() { h.stalled = false }
	}}
	isolateHost = fault{"cut off", func(h *host) func() {
		h.world.network.isolate(h.place, 1)
		return func() { h.world.network.isolate(h.place, -1) }
	}}
	crashHost  = together("crash", isolateHost, killKeeper, killPostgres)
	freezeHost = together("freeze", freezeKeeper, freezePostgres)

	cutFromMonitor = fault{"cut from the monitor", func(h *host) func() { return h.world.cut(h.place, monitorPlace) }}
	cutFromPeer    = fault{"cut from one peer", func(h *host) func() { return h.world.cut(h.place, h.world.anyHost().place) }}
	cutFromPeers   = fault{"cut from all peers", func(h *host) func() {
		h.world.network.sever(h.place, monitorPlace, -1)
		mend := isolateHost.inject(h)
		return func() { mend(); h.world.network.sever(h.place, monitorPlace, 1) }
	}}
	cutOneWay = fault{"cut one way", func(h *host) func() {
		from, to := h.place, place(h.world.random.IntN(len(h.world.hosts)+1))
		if h.world.chance(50) {
			from, to = to, from
		}
		h.world.network.cuts[from][to]++
		return func() { h.world.network.cuts[from][to]-- }
	}}
	// splitOff leaves the host and one peer on their own, where they can still commit.
	splitOff = fault{"split off with one peer", func(h *host) func() {
		n, peer := &h.world.network, h.world.anyHost()
		change := func(by int) {
			n.isolate(h.place, by)
			if peer != h {
				n.isolate(peer.place, by)
				n.sever(h.place, peer.place, -2*by)
			}
		}
		change(1)
		return func() { change(-1) }
	}}
	slowNetwork = fault{"delay and reorder", func(h *host) func() {
		h.world.network.slow[h.place]++
		return func() { h.world.network.slow[h.place]-- }
	}}

	killMonitor  = fault{"kill the monitor", func(h *host) func() { return h.world.loseMonitor(true) }}
	pauseMonitor = fault{"pause the monitor", func(h *host) func() { return h.world.loseMonitor(false) }}
	// restoreMonitor goes back to a backup, or to nothing at all.
	restoreMonitor = fault{"restore the monitor", func(h *host) func() {
		w := h.world
		mend := w.loseMonitor(true)
		// An empty monitor that hears from a newcomer alone cannot know that there is a formation.
		newcomer := slices.ContainsFunc(w.hosts, func(h *host) bool { return h.keeper.storedCopy == nil })
		if w.monitor.restore(w.backup); w.chance(30) && !newcomer {
			w.monitor.restore(&fsm.Formation{Name: formationName})
		}
		return mend
	}}

	// recycleWAL strands whoever is behind the host. A standby that is closed as well would need an operator.
	recycleWAL = fault{"recycle WAL", func(h *host) func() {
		closed := slices.ContainsFunc(h.world.hosts, func(other *host) bool { return other.server.snapshotPending })
		if h.server.state == fsm.ServerWritable && !closed {
			h.server.keptFrom = h.server.wal.LSN - recordSize
		}
		return nothingToMend
	}}
	// wipeStandby takes one copy away, at a time when the others have everything.
	wipeStandby = fault{"wipe", func(h *host) func() {
		if s := &h.server; h.world.judge.settled() && s.state == fsm.ServerInRecovery && h.keeper.step.Kind == "" {
			s.stop()
			s.system, s.wal, s.slots = 0, nil, nil
			h.keeper.wake()
		}
		return nothingToMend
	}}
)

func together(name string, parts ...fault) fault {
	return fault{name, func(h *host) func() {
		var mends []func()
		for _, part := range parts {
			mends = append(mends, part.inject(h))
		}
		return func() {
			for _, mend := range mends {
				mend()
			}
		}
	}}
}

func (w *world) cut(a, b place) (mend func()) {
	w.network.sever(a, b, 1)
	return func() { w.network.sever(a, b, -1) }
}

func (w *world) loseMonitor(restarts bool) (mend func()) {
	w.monitor.leave()
	return func() { w.monitor.resume(restarts) }
}

func (w *world) anyHost() *host { return w.hosts[w.random.IntN(len(w.hosts))] }

// keyHost leans towards the primary and the candidate, where faults matter most.
func (w *world) keyHost() *host {
	f := w.monitor.formation
	switch {
	case f.Election != nil && f.Election.Round != nil && w.chance(50):
		return w.host(f.Election.Round.Candidate)
	case f.Reign.Primary != "" && w.chance(40):
		return w.host(f.Reign.Primary)
	default:
		return w.anyHost()
	}
}

// strike injects a fault, and mends it after a while, or when all faults end.
func (w *world) strike(f fault, h *host, lasts time.Duration) {
	w.tell("FAULT: %s: %s", h.name, f.name)
	undo, mended := f.inject(h), false
	mend := func() {
		if !mended {
			mended = true
			w.tell("MENDED: %s: %s", h.name, f.name)
			undo()
		}
	}
	w.mends = append(w.mends, remedy{f.name, h, mend})
	w.after(lasts, mend)
}

// A remedy undoes one fault, and does nothing the second time.
type remedy struct {
	fault string
	host  *host
	mend  func()
}

func (w *world) mendAll() {
	for _, r := range w.mends {
		r.mend()
	}
}
