package monitor

import (
	"maps"
	"slices"
	"sync"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/eventlog"
)

// formation is what this monitor knows of a formation beyond the log. Every
// member keeps it up, so that a new leader starts with warm observations.
type formation struct {
	name fsm.FormationName
	// users counts the calls that hold it, under the monitor's lock. Gone is closed when it is forgotten.
	users int
	gone  chan struct{}

	// undecided asks the leader for a decision, and changed tells streams to look again.
	undecided bell
	changed   signal
	// turn is held from the first look at the observations until the events are in the log.
	turn sync.Mutex

	mu      sync.Mutex
	heard   map[fsm.NodeKey]fsm.Observation
	keepers []*keeperStream // the oldest first
	routers []*routerStream
	// settled is set while nothing waits for a position to be reached.
	settled bool
	fenced  fsm.Revision
}

// hold returns a formation, which need not be in the log, and keeps it in memory until release is called.
func (m *Monitor) hold(name fsm.FormationName) (f *formation, release func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if f = m.formations[name]; f == nil {
		f = &formation{name: name, gone: make(chan struct{}), undecided: newBell(), heard: map[fsm.NodeKey]fsm.Observation{}}
		m.formations[name] = f
		if r := m.reign.Load(); r != nil {
			r.newcomers.ring()
		}
	}
	f.users++
	return f, func() { m.release(f) }
}

func (m *Monitor) release(f *formation) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if f.users--; f.users == 0 && m.log.History(f.name).Revision() == 0 {
		delete(m.formations, f.name)
		close(f.gone)
	}
}

func (m *Monitor) allFormations() []*formation {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.formations))
}

// formationChanged is called by the log.
func (m *Monitor) formationChanged(name fsm.FormationName) {
	m.mu.Lock()
	f := m.formations[name]
	m.mu.Unlock()
	if f != nil {
		f.undecided.ring()
		f.changed.fire()
	}
	m.logged.fire()
}

// history names the formation even if the log does not know it.
func (m *Monitor) history(name fsm.FormationName) eventlog.History {
	history := m.log.History(name)
	history.Formation.Name = name
	return history
}

// known is history for a formation that must exist.
func (m *Monitor) known(name fsm.FormationName) (eventlog.History, error) {
	history := m.log.History(name)
	switch {
	case history.Revision() != 0:
		return history, nil
	case m.leaderless():
		return history, refuse(fsm.NotNow, "formation %q is not known here, but %s", name, leaderlessAdvice)
	}
	return history, refuse(fsm.Unknown, "there is no formation %q\n  list those there are: ctl show state", name)
}

// forgetStrangers drops what was heard from keepers that are neither nodes nor connected.
func (f *formation) forgetStrangers(logged *fsm.Formation) {
	maps.DeleteFunc(f.heard, func(key fsm.NodeKey, _ fsm.Observation) bool {
		return !isNode(logged, key) && !slices.ContainsFunc(f.keepers, func(s *keeperStream) bool { return s.key == key })
	})
}

func isNode(f *fsm.Formation, key fsm.NodeKey) bool {
	return slices.ContainsFunc(f.Nodes, func(n fsm.Node) bool { return n.Key == key })
}
