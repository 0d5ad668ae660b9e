package monitor

import (
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
)

// routineWait is the longest that a report may speak of waiting, or follow the
// one before it, and be no news. No rule reacts to less.
const routineWait = 3 * fsm.Heartbeat

// A moment is all that one decision rests on.
type moment struct {
	formation fsm.Formation
	heard     fsm.Observations
	now       time.Time
	// hosts are those that its nodes and routers connect from.
	hosts []netip.Addr
}

func (m *Monitor) observe(f *formation) moment {
	at := moment{formation: m.history(f.name).Formation}
	f.mu.Lock()
	defer f.mu.Unlock()
	at.now, at.heard.Since = m.clock.read()
	at.heard.Keepers, at.heard.Fenced = maps.Clone(f.heard), f.fenced
	if at.formation.Switchover != nil {
		topology, _ := at.formation.Topology()
		at.heard.Drained = f.drained(topology.Drain, at.now, at.heard.Since)
	}
	for _, s := range f.keepers {
		if isNode(&at.formation, s.key) {
			at.hosts = append(at.hosts, s.host)
		}
	}
	for _, s := range f.routers {
		at.hosts = append(at.hosts, s.host)
	}
	return at
}

// drained repeats the request if every router that is alive has answered it.
func (f *formation) drained(request fsm.Revision, now, awake time.Time) fsm.Revision {
	for _, s := range f.routers {
		if fsm.Revision(s.report.GetDrained()) != request && (s.alive(now) || now.Sub(awake) < routerSilence) {
			return 0
		}
	}
	return request
}

// hear records a report, unless the keeper has since reported on a newer stream. It reports whether this was the stream's first.
func (f *formation) hear(s *keeperStream, sequence uint64, report fsm.Report) (first bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if sequence <= s.received || f.superseded(s) {
		return false
	}
	before, now := f.heard[s.key], time.Now()
	f.heard[s.key] = fsm.Observation{Report: report, At: now, Copy: s.copy}
	first, s.received = s.received == 0, sequence
	if first || !f.settled || now.Sub(before.At) >= routineWait || !routine(before.Report, report) {
		f.undecided.ring()
	}
	return first
}

func (f *formation) superseded(s *keeperStream) bool {
	place := slices.Index(f.keepers, s)
	return place < 0 || slices.ContainsFunc(f.keepers[place+1:], func(newer *keeperStream) bool { return newer.key == s.key && newer.received != 0 })
}

// routine reports whether nothing has changed but what always does: WAL positions and short waits.
func routine(before, after fsm.Report) bool {
	return reflect.DeepEqual(withoutRoutine(before), withoutRoutine(after))
}

func withoutRoutine(r fsm.Report) fsm.Report {
	r.DetachedFor, r.Position.LSN = 0, 0
	r.UnresponsiveFor, r.StalledFor, r.UpstreamSilentFor = unlessShort(r.UnresponsiveFor), unlessShort(r.StalledFor), unlessShort(r.UpstreamSilentFor)
	r.Standbys = slices.Clone(r.Standbys)
	for i := range r.Standbys {
		s := &r.Standbys[i]
		s.Flushed, s.OverdueFor = min(s.Flushed, 1), unlessShort(s.OverdueFor)
	}
	return r
}

func unlessShort(wait time.Duration) time.Duration {
	if wait < routineWait {
		return 0
	}
	return wait
}

// admissions returns the events that let hosts in, and the formation after them.
func admissions(f fsm.Formation, now time.Time, hosts []netip.Addr) ([]fsm.Event, fsm.Formation) {
	var all []fsm.Event
	for _, host := range hosts {
		events := fsm.Admit(f, host)
		all, f = append(all, events...), after(f, now, events)
	}
	return all, f
}

// after is the formation as it would be once events were logged, but for their revisions.
func after(f fsm.Formation, now time.Time, events []fsm.Event) fsm.Formation {
	for _, event := range events {
		f = fsm.Apply(f, fsm.Record{Revision: f.Revision + 1, Time: now, Formation: f.Name, Event: event})
	}
	return f
}
