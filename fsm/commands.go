package fsm

import (
	"strconv"
	"time"
)

// SetFormation changes one of the formation's settings.
func SetFormation(f Formation, key, value string) ([]Event, error) {
	d := newDecider(f, Observations{}, time.Time{})
	if err := d.ready(); err != nil {
		return nil, err
	}
	if setting, err := turn(nodeKnobs, new(Node), key, value); err == nil {
		return nil, refuse(Invalid, "%s is a node's setting\n  set it with: %s", setting.Key, d.ctl("set node --name NAME "+setting.Key+" "+setting.Value))
	}
	setting, err := turn(formationKnobs, &f.Settings, key, value)
	if err != nil {
		return nil, err
	}
	return d.change(settingChanged(setting), "set "+setting.Key+" to "+setting.Value)
}

// SetNode changes one of a node's settings.
func SetNode(f Formation, name NodeName, key, value string) ([]Event, error) {
	d := newDecider(f, Observations{}, time.Time{})
	n, err := d.named(name)
	if err != nil {
		return nil, err
	}
	setting, err := turn(nodeKnobs, new(*n), key, value)
	if err != nil {
		return nil, err
	}
	setting.Node = n.Name
	return d.change(settingChanged(setting), "set "+setting.Key+" of "+string(n.Name)+" to "+setting.Value)
}

// DropNode takes a node out of the formation for good, once no promise rests on it.
func DropNode(f Formation, name NodeName) ([]Event, error) { return takeOut(f, name, forGood, "drop") }

// EnableMaintenance leaves a standby to the operator, once it has left the quorum.
func EnableMaintenance(f Formation, name NodeName) ([]Event, error) {
	return takeOut(f, name, forMaintenance, "start maintenance on")
}

// DisableMaintenance brings a node back as a standby.
func DisableMaintenance(f Formation, name NodeName) ([]Event, error) {
	d := newDecider(f, Observations{}, time.Time{})
	n, err := d.named(name)
	if err != nil {
		return nil, err
	}
	if n.Leaving != forMaintenance {
		return nil, refuse(NotNow, "%s is not in maintenance\n  see its state: %s", n.Name, d.ctl("show state"))
	}
	return []Event{nodeLeaving{Name: n.Name, Intent: staying}}, nil
}

func takeOut(f Formation, name NodeName, intent Intent, verb string) ([]Event, error) {
	d := newDecider(f, Observations{}, time.Time{})
	n, err := d.named(name)
	switch {
	case err != nil:
		return nil, err
	case n.Leaving == intent:
		return nil, nil
	case n.Leaving == forGood:
		return nil, refuse(NotNow, "cannot %s %s: it is being dropped", verb, n.Name)
	case len(d.Nodes) == 1 && intent == forGood:
		d.emit(nodeLeaving{Name: n.Name, Intent: intent})
		return d.outcome()
	case d.Election != nil && d.Election.Round != nil || d.Switchover != nil:
		return nil, refuse(NotNow, "cannot %s %s while the primary is changing\n  wait for that: %s", verb, n.Name, d.ctl("wait"))
	case n.Name == d.Reign.Primary && d.Election != nil:
		return nil, refuse(NotNow, "cannot %s %s: it was the primary, and has no successor yet\n  see what is missing: %s", verb, n.Name, d.ctl("show state"))
	case n.Name == d.Reign.Primary:
		return nil, refuse(NotNow, "cannot %s %s: it is the primary\n  hand that role over first: %s", verb, n.Name, d.ctl("perform switchover"))
	}
	return d.change(nodeLeaving{Name: n.Name, Intent: intent}, verb+" "+string(n.Name))
}

// change refuses an event after which commits would wait for standbys that the
// formation does not have. In an election, that must hold whichever node is elected.
func (d *decider) change(e Event, what string) ([]Event, error) {
	before, leaders := d.Formation, NodeSet{d.Reign.Primary}
	if d.Election != nil {
		leaders = d.names(anyNode)
	}
	d.emit(e)
	for _, leader := range leaders {
		if short := d.shortfall(leader); short > max(before.shortfall(leader), 0) {
			needed := d.numberSyncStandbys()
			return nil, refuse(NotNow, "cannot %s: number-sync-standbys would be %d, and the standbys that could acknowledge a commit would number %d\n  add a standby first, or lower it: %s",
				what, needed, needed-short, d.ctl("set formation number-sync-standbys "+strconv.Itoa(needed-short)))
		}
	}
	return d.outcome()
}

// shortfall is how many standbys the node would lack as the primary.
func (f *Formation) shortfall(leader NodeName) int {
	return f.numberSyncStandbys() - len(f.names((*Node).mayAcknowledge).without(leader))
}

// ready refuses a command for a formation that cannot take one.
func (v *view) ready() error {
	switch {
	case len(v.Nodes) == 0:
		return refuse(Unknown, "there is no formation %q\n  list those there are: ctl show state", v.Name)
	case v.Recovery != nil:
		return refuse(TryAgain, "the monitor's log of formation %s may be out of date, and it has not heard every keeper yet\n  see which: %s", v.Name, v.ctl("show state"))
	}
	return nil
}

func (v *view) named(name NodeName) (*Node, error) {
	if err := v.ready(); err != nil {
		return nil, err
	}
	if n := v.lookUp(name); n != nil {
		return n, nil
	}
	return nil, refuse(Unknown, "formation %s has no node %.80q: its nodes are %s", v.Name, name, v.names(anyNode))
}
