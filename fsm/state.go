package fsm

import (
	"sync"

	machine "github.com/looplab/fsm"
)

// State is what a node is told to be, or says that it is.
type State string

// The states, under pg_auto_failover's names.
const (
	Init               State = "init"
	WaitStandby        State = "wait_standby"
	Single             State = "single"
	WaitPrimary        State = "wait_primary"
	Primary            State = "primary"
	CatchingUp         State = "catchingup"
	Secondary          State = "secondary"
	ReportLSN          State = "report_lsn"
	FastForward        State = "fast_forward"
	PreparePromotion   State = "prepare_promotion"
	JoinSecondary      State = "join_secondary"
	StopReplication    State = "stop_replication"
	Draining           State = "draining"
	DemoteTimeout      State = "demote_timeout"
	Demoted            State = "demoted"
	PrepareMaintenance State = "prepare_maintenance"
	Maintenance        State = "maintenance"
	Dropped            State = "dropped"
)

// Writable reports whether a node in this state holds the baton.
func (s State) Writable() bool { return s == Single || s == WaitPrimary || s == Primary }

// Stopping reports whether a node in this state has had the baton taken from it.
func (s State) Stopping() bool { return s == Draining || s == DemoteTimeout || s == Demoted }

// Electing reports whether a node in this state takes part in an election, in which it has left the old primary.
func (s State) Electing() bool {
	return s == ReportLSN || s == FastForward || s == PreparePromotion || s == StopReplication || s == JoinSecondary
}

// An edge is one reason for which the monitor may change a node's assigned state.
type edge struct {
	from []State
	to   State
	why  string
}

func from(states ...State) []State { return states }

var edges = []edge{
	// Joining.
	{from(Init, WaitStandby), Single, "founds the formation"},
	{from(Init), WaitStandby, "another node leads"},
	{from(Single), WaitStandby, "never finished founding"},
	{from(WaitStandby), CatchingUp, "admitted by the primary"},

	// A reign.
	{from(CatchingUp, JoinSecondary), Secondary, "caught up"},
	{from(Secondary, JoinSecondary), CatchingUp, "fell out of step"},
	{from(Single, Primary), WaitPrimary, "waits for standbys"},
	{from(Single, WaitPrimary), Primary, "quorum caught up"},
	{from(WaitPrimary, Primary), Single, "left alone"},

	// The end of a reign.
	{from(WaitPrimary, Primary), Draining, "switchover"},
	{from(Single, WaitPrimary, Primary), DemoteTimeout, "lost and silent"},
	{from(Single, WaitPrimary, Primary), Demoted, "lost"},
	{from(Draining, DemoteTimeout), Demoted, "stopped or replaced"},

	// An election.
	{from(CatchingUp, Secondary, Demoted, PrepareMaintenance, Maintenance), ReportLSN, "election"},
	{from(ReportLSN), FastForward, "chosen, but behind"},
	{from(ReportLSN, FastForward), PreparePromotion, "chosen"},
	{from(PreparePromotion), StopReplication, "prepared"},
	{from(StopReplication), WaitPrimary, "old primary fenced"},
	{from(ReportLSN), JoinSecondary, "follows the candidate"},
	{from(FastForward, PreparePromotion, StopReplication, JoinSecondary), ReportLSN, "new round"},
	{from(ReportLSN, Demoted, PrepareMaintenance, Maintenance), CatchingUp, "rejoins"},

	// Leaving.
	{from(CatchingUp, Secondary), PrepareMaintenance, "leaves the quorum"},
	{from(PrepareMaintenance), Maintenance, "left the quorum"},
	{from(Init, WaitStandby, Single, WaitPrimary, Demoted, DemoteTimeout, ReportLSN, PrepareMaintenance, Maintenance), Dropped, "dropped"},
}

func newMachine() *machine.FSM {
	events := make(machine.Events, len(edges))
	for i, e := range edges {
		events[i] = machine.EventDesc{Name: e.why, Dst: string(e.to)}
		for _, source := range e.from {
			events[i].Src = append(events[i].Src, string(source))
		}
	}
	return machine.NewFSM(string(Init), events, nil)
}

type transition struct{ from, to State }

// transitions asks the machine once for all that it allows, so that a check needs no lock.
var transitions = sync.OnceValue(func() map[transition]bool {
	m, allowed := newMachine(), map[transition]bool{}
	for _, e := range edges {
		for _, source := range e.from {
			m.SetState(string(source))
			allowed[transition{source, e.to}] = m.Can(e.why)
		}
	}
	return allowed
})
