package sim

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// plots are the kinds of run. The seed picks one.
var plots = []func(*world){
	mayhem, mayhem, mayhemWithOperator, mayhemWithOperator, mayhemFromTheStart, failoverUponFailover,
	lossAccepted, forcedFailovers, restoreAfterFailover, harmlessFaults, hostLostForGood,
}

var (
	// underLease are the faults under which a keeper can still stop its primary in time.
	underLease = []fault{
		killPostgres, freezePostgres, crashHost, crashHost, isolateHost, isolateHost, cutFromMonitor,
		cutFromPeer, cutFromPeers, cutOneWay, splitOff, slowNetwork, killMonitor, pauseMonitor,
	}
	everyFault = append([]fault{
		killPostgres, killInSubtransactions, startPostgres, killKeeper, freezeKeeper, freezeHost, stallDisk, restoreMonitor, recycleWAL, wipeStandby,
	}, underLease...)
)

func mayhem(w *world) {
	w.found(1+w.random.IntN(5), true)
	w.storm(everyFault, nothingToMend)
}

func mayhemWithOperator(w *world) {
	w.found(2+w.random.IntN(3), true)
	w.storm(everyFault, w.operate)
}

// mayhemFromTheStart strikes while the nodes are still joining.
func mayhemFromTheStart(w *world) {
	for i := range 1 + w.random.IntN(4) {
		w.addHost(hostName(i), 50, true)
	}
	w.storm(append([]fault{killKeeper, freezeKeeper, freezeHost}, underLease...), nothingToMend)
}

func lossAccepted(w *world) {
	w.found(2+w.random.IntN(2), w.chance(30))
	w.noteRefusal(w.setFormation("max-data-loss", "1GB"))
	if w.chance(30) {
		w.monitor.fenceCommand = w.powerOff
	}
	w.storm(underLease, func() {
		// Each of these changes the terms of the primary's lease.
		switch w.random.IntN(6) {
		case 0:
			w.noteRefusal(w.setNode(w.anyHost().name, "replication-quorum", fmt.Sprint(w.chance(50))))
		case 1:
			w.noteRefusal(w.setNode(w.anyHost().name, "candidate-priority", fmt.Sprint(50*w.random.IntN(2))))
		case 2, 3:
			w.noteRefusal(w.setFormation("demote-timeout", fmt.Sprint(3+5*w.random.IntN(2), "s")))
		}
	})
}

// failoverUponFailover loses each new primary before the formation has got over the last.
func failoverUponFailover(w *world) {
	w.found(2+w.random.IntN(4), true)
	w.storm(everyFault, func() {
		epoch := w.monitor.formation.Reign.Epoch
		w.losePrimary(w.between(0, 3*time.Second))
		w.runUntil(2*time.Second, func() bool { return w.monitor.formation.Reign.Epoch > epoch })
	})
}

func (w *world) losePrimary(lasts time.Duration) {
	losses := []fault{killPostgres, crashHost, isolateHost, freezeHost, cutFromPeers, splitOff}
	w.strike(losses[w.random.IntN(len(losses))], cmp.Or(w.host(w.monitor.formation.Reign.Primary), w.anyHost()), lasts)
}

// restoreAfterFailover gives the monitor a log in which a deposed primary still reigns.
func restoreAfterFailover(w *world) {
	w.found(2+w.random.IntN(2), true)
	w.losePrimary(w.between(2*time.Second, 4*time.Second))
	w.runFor(w.between(time.Second, 2500*time.Millisecond))
	w.strike(restoreMonitor, w.anyHost(), w.between(0, time.Second))
	w.storm([]fault{cutFromMonitor, cutFromMonitor, killKeeper, isolateHost, killPostgres, restoreMonitor}, nothingToMend)
}

func forcedFailovers(w *world) {
	w.found(2+w.random.IntN(2), w.chance(50))
	w.storm(underLease, func() {
		w.runFor(w.between(0, 2*time.Second))
		w.forceIfTrue()
	})
}

// harmlessFaults must move nothing and pause nothing.
func harmlessFaults(w *world) {
	w.found(3+w.random.IntN(2), true)
	harmless := []fault{killMonitor, pauseMonitor, restoreMonitor, cutFromMonitor, killKeeper, freezeKeeper, cutFromPeer}
	f, reigns, lasts := harmless[w.random.IntN(len(harmless))], len(w.judge.reigns), w.between(time.Second, 7*time.Second)
	if w.monitor.formation.Reign.Quorum.K >= len(w.monitor.formation.Reign.Quorum.Members) {
		f = killMonitor // No standby is to spare.
	}
	w.judge.longestPause = 0
	w.strike(f, w.keyHost(), lasts)
	w.runFor(lasts + time.Second)
	if pause := max(w.judge.longestPause, w.now-w.judge.lastAckAt); len(w.judge.reigns) > reigns || pause > 2*writeInterval {
		w.violate("a harmless fault (%s) cost %d promotions and a pause of %s", f.name, len(w.judge.reigns)-reigns, pause)
	}
}

// hostLostForGood must see writes resume without it, or else a reason and a way forward.
func hostLostForGood(w *world) {
	for i := range 2 + w.random.IntN(3) {
		w.addHost(hostName(i), 1+w.random.IntN(3), true)
	}
	w.mustSettle("at the start")
	w.strike([]fault{crashHost, isolateHost, freezeHost}[w.random.IntN(3)], w.keyHost(), time.Hour)
	struck := w.now
	if !w.runUntil(20*time.Second, func() bool { return w.judge.lastAckAt > struck+heartbeat }) {
		w.violate("writes did not resume without the lost host: %s", strings.Join(w.monitor.status().Diagnosis, "; "))
	}
}

// found builds a formation with mixed priorities and short timeouts, and lets it settle.
func (w *world) found(nodes int, synchronous bool) {
	w.addHost(hostName(0), 50, true)
	for i := 1; i < nodes; i++ {
		w.addHost(hostName(i), []int{0, 10, 50, 50, 50, 90}[w.random.IntN(6)], synchronous && !w.chance(10))
	}
	w.runUntil(settleLimit, func() bool { return len(w.monitor.formation.Nodes) == nodes })
	w.noteRefusal(w.setFormation("demote-timeout", "3s"))
	w.noteRefusal(w.setFormation("stall-after", "2s"))
	if nodes > 3 && w.chance(40) {
		w.noteRefusal(w.setFormation("number-sync-standbys", "2"))
	}
	w.mustSettle("at the start")
}

// storm strikes several times, often within milliseconds of a decision, where the windows are.
func (w *world) storm(faults []fault, meddle func()) {
	for range 2 + w.random.IntN(6) {
		w.idle = w.chance(10)
		meddle()
		w.awaitMoment()
		w.strike(faults[w.random.IntN(len(faults))], w.keyHost(), w.between(0, []time.Duration{time.Second, 4 * time.Second, 12 * time.Second}[w.random.IntN(3)]))
		w.awaitMoment()
	}
	w.runFor(w.between(0, 5*time.Second))
	w.mustExplainItself()
}

func (w *world) awaitMoment() {
	if w.chance(40) {
		w.runFor(w.between(0, time.Second))
		return
	}
	before := w.monitor.formation
	for waited := time.Duration(0); waited < 1500*time.Millisecond && w.monitor.formation == before; waited += 5 * time.Millisecond {
		w.runFor(5 * time.Millisecond)
	}
	w.runFor(w.between(0, 30*time.Millisecond))
}

// mustExplainItself checks that an election never waits without saying for what.
func (w *world) mustExplainItself() {
	if status := w.monitor.status(); w.monitor.formation.Election != nil && len(status.Diagnosis) == 0 {
		w.violate("there is no primary, and the state does not say why")
	}
}
