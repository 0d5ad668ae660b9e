package sim

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
)

// operate gives one command that an operator might, with no regard to the moment.
func (w *world) operate() {
	name := w.anyHost().name
	var err error
	switch w.random.IntN(12) {
	case 0, 1:
		err = w.switchover("")
	case 2:
		err = w.switchover(name)
	case 3:
		err = w.failover(false)
	case 4:
		err = w.setNode(name, "candidate-priority", strconv.Itoa(45*w.random.IntN(3)))
	case 5, 6:
		err = w.setNode(name, "replication-quorum", strconv.FormatBool(w.chance(50)))
	case 7:
		err = w.setFormation("number-sync-standbys", strconv.Itoa(w.random.IntN(3)))
	case 8:
		err = w.onNode(fsm.EnableMaintenance, name)
	case 9:
		err = w.onNode(fsm.DisableMaintenance, name)
	case 10:
		if len(w.monitor.formation.Nodes) > 1 {
			err = w.onNode(fsm.DropNode, name)
		}
	default:
		if place(len(w.hosts)) < maxPlaces-1 && w.monitor.generation == 0 {
			w.addHost(hostName(len(w.hosts)), 50, true)
		}
	}
	w.noteRefusal(err)
}

func (w *world) noteRefusal(err error) {
	if _, refused := errors.AsType[*fsm.Refusal](err); refused {
		w.tell("operator: refused: %s", err)
	} else if err != nil {
		w.violate("a command failed: %w", err)
	}
}

func hostName(index int) fsm.NodeName { return fsm.NodeName(fmt.Sprintf("%c", 'a'+index)) }

func (w *world) switchover(to fsm.NodeName) error {
	return w.monitor.command(func(f fsm.Formation, heard fsm.Observations, now time.Time) ([]fsm.Event, error) {
		return fsm.RequestSwitchover(f, heard, now, to)
	})
}

func (w *world) failover(allowDataLoss bool) error {
	return w.monitor.command(func(f fsm.Formation, heard fsm.Observations, now time.Time) ([]fsm.Event, error) {
		events, risk, err := fsm.RequestFailover(f, heard, now, allowDataLoss)
		if risk != "" {
			w.judge.forcedUpTo = f.Reign.Timeline
		}
		return events, err
	})
}

// forceIfTrue forces a failover only when the operator's word would be true: the
// old primary is down, or is sure to stop when its lease runs out.
func (w *world) forceIfTrue() {
	f := w.monitor.formation
	if f.Reign.Primary == "" {
		return
	}
	primary := w.host(f.Reign.Primary)
	lease := primary.keeper.stored.Assignment.Lease
	down := !primary.server.running() && primary.keeper.planner == nil
	bound := f.Reign.Quorum.K == 0 && primary.keeper.stored.Assignment.Revision >= f.LeaseChanged && lease.Need == len(f.Nodes)-1 && lease.Need > 0
	if down || bound {
		w.noteRefusal(w.failover(true))
	}
}

func (w *world) setFormation(key, value string) error {
	return w.monitor.command(func(f fsm.Formation, _ fsm.Observations, _ time.Time) ([]fsm.Event, error) {
		events, err := fsm.SetFormation(f, key, value)
		w.judge.lossAllowed = w.judge.lossAllowed || key == "max-data-loss" && value != "0"
		return events, err
	})
}

func (w *world) setNode(name fsm.NodeName, key, value string) error {
	return w.onNode(func(f fsm.Formation, name fsm.NodeName) ([]fsm.Event, error) { return fsm.SetNode(f, name, key, value) }, name)
}

func (w *world) onNode(command func(fsm.Formation, fsm.NodeName) ([]fsm.Event, error), name fsm.NodeName) error {
	return w.monitor.command(func(f fsm.Formation, _ fsm.Observations, _ time.Time) ([]fsm.Event, error) { return command(f, name) })
}

// powerOff is a fence command that works.
func (w *world) powerOff(request fsm.FenceRequest) bool {
	w.strike(crashHost, w.host(request.Node.Name), 2*time.Second)
	return true
}
