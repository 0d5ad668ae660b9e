package fsm

import (
	"errors"
	"fmt"
	"time"
)

// Decision is what should happen next.
type Decision struct {
	// Events are to be appended together, and only if the formation's revision has not moved.
	Events []Event
	// Due is when to decide again if nothing is heard. It is zero if nothing waits for a time.
	Due time.Time
	// Err reports a fault in the rules themselves. There are then no events.
	Err error
}

// rules run in this order, over and over, until none has anything to add.
var rules = []func(*decider){
	(*decider).recordReports,
	(*decider).chooseFounder,
	(*decider).announcePrimary,
	(*decider).voidQuorum,
	(*decider).detectLoss,
	(*decider).advanceSwitchover,

	(*decider).retireOldPrimaries,
	(*decider).fenceOldPrimary,
	(*decider).withdrawCandidate,
	(*decider).chooseCandidate,
	(*decider).advanceCandidate,
	(*decider).gatherFollowers,
	(*decider).grantBaton,

	(*decider).admitStandbys,
	(*decider).trackStandbys,
	(*decider).releaseLeavers,
	(*decider).requestQuorum,
	(*decider).confirmQuorum,
	(*decider).namePrimaryState,
}

// maxPasses is far more than any chain of rules needs.
const maxPasses = 16

// Decide returns the events that follow from a formation and from what has been heard of it.
func Decide(f Formation, heard Observations, now time.Time) Decision {
	d := newDecider(f, heard, now)
	if !d.learnFromKeepers() {
		d.settle()
	}
	if d.err != nil {
		return Decision{Err: d.err}
	}
	return Decision{Events: d.events, Due: d.due}
}

// A decider is a view that takes in its own events as it makes them.
// A *Node taken from it is out of date after the next event.
type decider struct {
	view
	events []Event
	err    error
}

func newDecider(f Formation, heard Observations, now time.Time) *decider {
	return &decider{view: view{Formation: f, heard: heard, now: now}}
}

func (d *decider) settle() {
	for range maxPasses {
		before := len(d.events)
		for _, rule := range rules {
			rule(d)
		}
		if len(d.events) == before {
			return
		}
	}
	d.err = errors.Join(d.err, fmt.Errorf("the rules do not settle; the last event was: %s", d.events[len(d.events)-1]))
}

// emit gives the event a revision for now. The log may give it a higher one,
// and either is higher than any that a keeper has seen.
func (d *decider) emit(e Event) {
	d.events = append(d.events, e)
	d.Formation = Apply(d.Formation, Record{Revision: d.Revision + 1, Time: d.now, Formation: d.Name, Event: e})
}

// assign moves a node along an edge of the table, unless it is there already.
func (d *decider) assign(name NodeName, to State, why string) {
	switch current := d.node(name).Assigned; {
	case current == to:
	case transitions()[transition{current, to}]:
		d.emit(stateAssigned{Node: name, From: current, To: to, Why: why})
	default:
		d.err = errors.Join(d.err, fmt.Errorf("no edge takes %s from %s to %s", name, current, to))
	}
}

// eachNode visits the nodes as they were when it was called.
func (d *decider) eachNode(visit func(*Node)) {
	nodes := d.Nodes
	for i := range nodes {
		visit(&nodes[i])
	}
}

// outcome ends a command.
func (d *decider) outcome() ([]Event, error) {
	if d.err != nil {
		return nil, d.err
	}
	return d.events, nil
}

// recordReports logs each state that a node reaches, for the history. Rules go by fresh reports.
func (d *decider) recordReports() {
	d.eachNode(func(n *Node) {
		if r, fresh := d.fresh(n); fresh && r.State != "" && r.State != n.Reported {
			d.emit(stateReported{Node: n.Name, State: r.State, Position: later(r.Position, r.EndOfWAL)})
		}
	})
}
