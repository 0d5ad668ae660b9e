package sim

import (
	"slices"
	"testing"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
)

// A keeper may miss any number of assignments. This test stops one keeper in
// each state that it can report, and hands it each state that can be assigned.
func TestEveryPairOfReportedAndAssignedStateHasAPath(t *testing.T) {
	states := []fsm.State{
		fsm.Init, fsm.WaitStandby, fsm.Single, fsm.WaitPrimary, fsm.Primary, fsm.CatchingUp, fsm.Secondary,
		fsm.ReportLSN, fsm.FastForward, fsm.PreparePromotion, fsm.JoinSecondary, fsm.StopReplication,
		fsm.Draining, fsm.DemoteTimeout, fsm.Demoted, fsm.PrepareMaintenance, fsm.Maintenance, fsm.Dropped,
	}
	for _, reported := range states {
		for _, assigned := range states {
			d := newDirector(t)
			if reported.Writable() {
				d.order(fsm.StopReplication)
			}
			if got := d.order(reported); got.State != reported {
				t.Fatalf("a standby never reaches %s: %+v", reported, got)
			}
			got := d.order(assigned)
			// Only stop_replication leads to a promotion. From elsewhere the path is to say so, which starts an election.
			promotable := reported == fsm.StopReplication || reported.Writable()
			if abdicates := assigned.Writable() && !promotable; abdicates != (got.Abdicated != 0) || !abdicates && got.State != assigned {
				t.Errorf("from %s, assigned %s, the keeper ends at %+v", reported, assigned, got)
			}
		}
	}
}

// director takes the monitor's place for node b.
type director struct {
	*world
	keeper *keeper
	last   fsm.Assignment
	follow fsm.Upstream
}

func newDirector(t *testing.T) *director {
	t.Helper()
	w := newWorld(0)
	w.steady = true
	w.startWriters()
	w.addHost("a", 50, true)
	b := w.addHost("b", 0, false)
	if w.mustSettle("at the start"); w.violation != nil {
		t.Fatal(w.violation)
	}
	w.monitor.leave()
	w.idle = true
	w.runFor(time.Second)
	last := b.keeper.planner.Assignment()
	return &director{w, &b.keeper, last, last.Upstream}
}

func (d *director) order(state fsm.State) fsm.Report {
	a := d.last
	if state.Writable() && !a.State.Writable() {
		a.Epoch, a.Timeline = a.Epoch+1, 2
	}
	a.Revision, a.State, a.Upstream, a.MayRebuild = a.Revision+1, state, fsm.Upstream{}, true
	if slices.Contains([]fsm.State{fsm.CatchingUp, fsm.Secondary, fsm.JoinSecondary, fsm.FastForward, fsm.PrepareMaintenance}, state) {
		a.Upstream = d.follow
		a.Upstream.Chosen = a.Revision
	}
	d.last = a
	d.keeper.planner.Assign(a, d.keeper.now())
	for range 8 {
		d.keeper.planner.Renew(a.Revision, d.keeper.now())
		d.runFor(heartbeat)
	}
	return d.keeper.planner.Report(d.keeper.now())
}
