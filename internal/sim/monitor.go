package sim

import (
	"time"

	"github.com/pgbaton/pgbaton/fsm"
)

const formationName fsm.FormationName = "default"

// monitor is the loop around the real rules. It stands for one member or for
// several: to keepers, a change of leader is a short absence and another clock.
type monitor struct {
	world *world

	// On disk.
	formation *fsm.Formation
	revision  fsm.Revision
	// generation counts the restores.
	generation int

	// In memory.
	absent    int
	term      int
	clock     clock
	heard     fsm.Observations
	appending bool
	wakeAt    time.Duration
	decidedAt time.Duration
	// fenceCommand is the operator's, if there is one.
	fenceCommand func(fsm.FenceRequest) bool
	// onRecord sees each event as it is committed.
	onRecord func(fsm.Record)
}

type heartbeatMessage struct {
	from          *keeper
	report        fsm.Report
	copy          *fsm.Formation
	life          int
	sentAt        time.Time
	news, regular bool
}

func newMonitor(w *world) *monitor {
	return &monitor{
		world: w, formation: &fsm.Formation{Name: formationName}, clock: clock{start: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), rate: 1},
		heard: fsm.Observations{Keepers: map[fsm.NodeKey]fsm.Observation{}},
	}
}

func (m *monitor) now() time.Time { return m.clock.at(m.world.now) }

func (m *monitor) leave() {
	m.absent++
	m.term++
	m.appending = false
}

// resume forgets all observations, unless the monitor was only paused.
func (m *monitor) resume(restarted bool) {
	if restarted {
		m.heard = fsm.Observations{Keepers: map[fsm.NodeKey]fsm.Observation{}}
		m.clock.start = m.clock.start.Add(m.world.between(-4*time.Second, 4*time.Second))
	}
	m.absent--
	m.heard.Since = m.now()
}

// restore replaces the log by an earlier one, or by none.
func (m *monitor) restore(backup *fsm.Formation) {
	m.formation, m.revision, m.generation = backup, backup.Revision, m.generation+1
	if backup.Revision > 0 {
		m.commit([]fsm.Event{fsm.Restored()})
	}
}

func (m *monitor) hear(message *heartbeatMessage) {
	if m.absent > 0 {
		return
	}
	k := message.from
	_, known := m.heard.Keepers[k.registration.Key]
	m.heard.Keepers[k.registration.Key] = fsm.Observation{Report: message.report, At: m.now(), Copy: message.copy}
	if message.copy == nil {
		m.register(k)
	}
	if message.news || !known || m.world.now-m.decidedAt >= heartbeat/2 {
		m.decide()
	}
	if message.regular {
		m.publish(k, message.life, message.sentAt)
	}
}

// register is a keeper's first call. A refused keeper tries again.
func (m *monitor) register(k *keeper) {
	if !m.appending {
		events, _ := fsm.Register(*m.formation, m.heard, m.now(), k.registration)
		m.append(events)
	}
}

func (m *monitor) publish(k *keeper, life int, sentAt time.Time) {
	formation, generation := m.formation, m.generation
	m.world.network.send(monitorPlace, k.host.place, func() {
		if generation == m.generation { // A restore takes longer than any message.
			k.hear(formation, life, sentAt)
		}
	})
}

func (m *monitor) decide() {
	if m.absent > 0 || m.appending {
		return
	}
	w, now := m.world, m.now()
	m.decidedAt = w.now
	m.playOutsiders()
	decision := fsm.Decide(*m.formation, m.heard, now)
	if decision.Err != nil {
		w.violate("the rules failed: %w", decision.Err)
	}
	m.append(decision.Events)
	if wait := decision.Due.Sub(now); !decision.Due.IsZero() && (wait < heartbeat || len(m.heard.Keepers) == 0) && m.wakeAt <= w.now {
		m.wakeAt = w.now + wait
		w.after(wait, m.decide)
	}
}

// playOutsiders stands in for the routers and for the fence command.
func (m *monitor) playOutsiders() {
	if s := m.formation.Switchover; s != nil && !m.world.chance(20) {
		m.heard.Drained = s.Drain
	}
	if request, awaited := m.formation.AwaitsFence(); awaited && m.fenceCommand != nil && m.fenceCommand(request) {
		m.heard.Fenced = request.Election
	}
}

// append takes time, and an entry that is under way when the monitor fails may or may not be committed.
func (m *monitor) append(events []fsm.Event) {
	if len(events) == 0 {
		return
	}
	m.appending = true
	w, term, basis := m.world, m.term, m.formation
	w.after(w.mostly(time.Millisecond, 200*time.Millisecond), func() {
		if m.formation == basis && (m.term == term || m.absent > 0 && w.chance(50)) {
			m.commit(events)
		}
		if m.term == term {
			m.appending = false
			m.decide()
		}
	})
}

func (m *monitor) commit(events []fsm.Event) {
	formation := *m.formation
	for _, event := range events {
		// Other formations use up revisions too.
		m.revision = max(m.revision+1+fsm.Revision(m.world.between(0, 2)), fsm.LeastRevision(event))
		record := fsm.Record{Revision: m.revision, Time: m.now(), Formation: formationName, Event: event}
		formation = fsm.Apply(formation, record)
		if m.world.trace != nil {
			m.world.tell("monitor: #%d %s", record.Revision, event)
		}
		if m.onRecord != nil {
			m.onRecord(record)
		}
	}
	m.formation = &formation
	for _, h := range m.world.hosts {
		if m.absent == 0 {
			m.publish(&h.keeper, h.keeper.life, time.Time{})
		}
	}
}

// command runs an operator's command, and reports whether the monitor took it.
func (m *monitor) command(run func(fsm.Formation, fsm.Observations, time.Time) ([]fsm.Event, error)) error {
	if m.absent > 0 {
		return &fsm.Refusal{Grounds: fsm.TryAgain, Message: "the monitor does not answer"}
	}
	events, err := run(*m.formation, m.heard, m.now())
	if len(events) > 0 {
		m.commit(events) // Any append under way is void now.
		m.decide()
	}
	return err
}

func (m *monitor) status() fsm.Status { return m.formation.Status(m.heard, m.now()) }
