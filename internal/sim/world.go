// Package sim runs the real rules and the real keeper planner against a model
// of PostgreSQL and of the network, on a virtual clock. One seed gives one run,
// always the same. It must not read a real clock or start a goroutine.
package sim

import (
	"container/heap"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
)

// heartbeat is slower than a real keeper's, which makes runs cheaper and timing harsher.
const heartbeat = 250 * time.Millisecond

// world is one formation with everything around it.
type world struct {
	now     time.Duration
	agenda  agenda
	planned uint64
	random  *rand.Rand
	// steady replaces every random delay by its least value, so that a scenario reads the same each time.
	steady bool
	// idle stops the writers.
	idle bool

	hosts   []*host
	monitor *monitor
	network network
	judge   judge
	// backup is an earlier state of the monitor, and mends undo the faults in force.
	backup *fsm.Formation
	mends  []remedy

	// trace is nil unless the run is being told.
	trace     *strings.Builder
	violation error
}

func newWorld(seed uint64) *world {
	w := &world{random: rand.New(rand.NewPCG(seed, 0x6261746f6e))} //nolint:gosec // runs must be repeatable
	w.network.world, w.judge.world = w, w
	w.monitor = newMonitor(w)
	return w
}

// host is one machine: a keeper, a server and a clock.
type host struct {
	world  *world
	place  place
	name   fsm.NodeName
	keeper keeper
	server server
	// stalled makes every write to the disk hang.
	stalled   bool
	stalledAt time.Duration
	clock     clock
}

func (w *world) addHost(name fsm.NodeName, priority int, quorum bool) *host {
	h := &host{world: w, place: place(len(w.hosts) + 1), name: name, clock: w.newClock()}
	h.server = server{host: h, state: fsm.ServerStopped}
	h.keeper = keeper{host: h, registration: fsm.Registration{
		Formation: formationName, Name: name, Key: fsm.NodeKey("key-" + name), Address: fsm.Address{Host: string(name), Port: 5432},
		CandidatePriority: priority, ReplicationQuorum: quorum,
	}}
	w.hosts = append(w.hosts, h)
	h.keeper.start()
	w.every(heartbeat, h.beat)
	return h
}

func (h *host) beat() {
	h.server.receive()
	h.keeper.beat()
}

func (w *world) host(name fsm.NodeName) *host {
	for _, h := range w.hosts {
		if h.name == name {
			return h
		}
	}
	return nil
}

// A clock is set wrong by up to an hour, and runs up to 2% fast or slow.
type clock struct {
	start time.Time
	rate  float64
}

func (w *world) newClock() clock {
	c := clock{start: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), rate: 1}
	if !w.steady {
		c.start, c.rate = c.start.Add(w.between(0, time.Hour)), 0.98+0.04*w.random.Float64()
	}
	return c
}

func (c clock) at(now time.Duration) time.Time {
	return c.start.Add(time.Duration(float64(now) * c.rate))
}

func (w *world) between(least, most time.Duration) time.Duration {
	if w.steady {
		return least
	}
	return least + time.Duration(w.random.Int64N(int64(most-least)+1))
}

// mostly is quick, but one time in twenty takes up to the given time.
func (w *world) mostly(quick, slow time.Duration) time.Duration {
	if w.chance(5) {
		return w.between(quick, slow)
	}
	return w.between(quick, 2*quick)
}

func (w *world) chance(percent int) bool { return !w.steady && w.random.IntN(100) < percent }

func (w *world) tell(format string, args ...any) {
	if w.trace != nil {
		fmt.Fprintf(w.trace, "%8.3fs  %s\n", w.now.Seconds(), fmt.Sprintf(format, args...))
	}
}

func (w *world) violate(format string, args ...any) {
	if w.violation == nil {
		w.violation = fmt.Errorf(format, args...)
		w.tell("VIOLATION: %s", w.violation)
	}
}

func (w *world) after(delay time.Duration, act func()) {
	w.planned++
	w.agenda = append(w.agenda, appointment{w.now + delay, w.planned, act})
	heap.Fix(&w.agenda, len(w.agenda)-1)
}

func (w *world) every(period time.Duration, act func()) {
	var repeat func()
	repeat = func() {
		act()
		w.after(period, repeat)
	}
	w.after(w.between(0, period), repeat)
}

// runFor stops early at a violation.
func (w *world) runFor(span time.Duration) {
	end := w.now + span
	for w.violation == nil && len(w.agenda) > 0 && w.agenda[0].at <= end {
		next := w.agenda[0]
		heap.Pop(&w.agenda)
		w.now = next.at
		next.act()
	}
	if w.violation == nil {
		w.now = end
	}
}

// runUntil reports whether the condition came to hold within the limit.
func (w *world) runUntil(limit time.Duration, holds func() bool) bool {
	for end := w.now + limit; w.violation == nil && w.now < end; w.runFor(fsm.Heartbeat) {
		if holds() {
			return true
		}
	}
	return false
}

type appointment struct {
	at    time.Duration
	order uint64
	act   func()
}

// agenda is a heap. Its Push and Pop carry no value, which would cost an allocation each.
type agenda []appointment

func (a *agenda) Len() int      { return len(*a) }
func (a *agenda) Swap(i, j int) { (*a)[i], (*a)[j] = (*a)[j], (*a)[i] }
func (a *agenda) Push(any)      { panic("use world.after") }

func (a *agenda) Less(i, j int) bool {
	x, y := &(*a)[i], &(*a)[j]
	return x.at < y.at || x.at == y.at && x.order < y.order
}

func (a *agenda) Pop() any {
	*a = (*a)[:len(*a)-1]
	return nil
}
