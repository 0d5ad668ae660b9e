package fsm

import "time"

// Server is what a node's PostgreSQL is doing.
type Server string

// A server that is starting has a process, but takes no connections yet.
const (
	ServerStopped    Server = "stopped"
	ServerStarting   Server = "starting"
	ServerInRecovery Server = "in_recovery"
	ServerWritable   Server = "writable"
)

// Report is a keeper's heartbeat. Its durations are measured on the keeper's
// own clock, so no two clocks are ever compared.
type Report struct {
	// State is the last state that the node reached, and Done the last assignment that it carried out in full.
	State State
	Done  Revision
	// DetachedFor is how long ago, in an election, the node was first sure to have left the old primary.
	DetachedFor time.Duration

	Server       Server
	SystemID     SystemID
	MajorVersion int
	// Position is flushed on a primary, and replayed on a standby.
	Position Position
	// EndOfWAL is known while the node has no upstream and has replayed all that it holds.
	EndOfWAL Position
	// NeedsRebuild is set from when a node's data turns out to be missing or of no use until it has been rewound or cloned.
	NeedsRebuild bool
	// UnresponsiveFor is how long a running PostgreSQL has left its keeper without an answer.
	UnresponsiveFor time.Duration
	// StalledFor is how long its disk or its postmaster has been hanging.
	StalledFor time.Duration

	// Upstream repeats [Upstream.Chosen], to say which upstream the next two fields speak of.
	Upstream          Revision
	Streaming         bool
	UpstreamSilentFor time.Duration

	// Abdicated is an epoch in which the node held the baton, and can no longer serve.
	Abdicated Epoch
	// Standbys is a primary's view of each of its peers.
	Standbys []StandbyReport
	// Confirmed answers [Assignment.Confirm]: every commit acknowledged under an earlier setting lies at or below ConfirmedAt.
	Confirmed   Revision
	ConfirmedAt Position
	// Overridden says that the operator's own settings keep the node from enforcing a quorum.
	Overridden bool
	// Checkpointed answers [Assignment.Checkpoint].
	Checkpointed Revision

	// Activity and Problem are for people: what the keeper is doing, and what is in its way.
	Activity string
	Problem  string
}

// StandbyReport is what a primary sees of one standby.
type StandbyReport struct {
	Name NodeName
	// Flushed is zero unless the standby is connected.
	Flushed LSN
	// OverdueFor is how long the standby has been gone, or has owed an answer.
	OverdueFor time.Duration
}

func (r *Report) standby(name NodeName) StandbyReport {
	for _, s := range r.Standbys {
		if s.Name == name {
			return s
		}
	}
	return StandbyReport{Name: name}
}

// Observation is the latest that a monitor has heard from one keeper.
type Observation struct {
	Report Report
	At     time.Time
	// Copy is the formation as the keeper had stored it when it connected, if it had.
	Copy *Formation
}

// Observations are what a monitor knows of one formation beyond the log. They are never stored.
type Observations struct {
	Keepers map[NodeKey]Observation
	// Since is when this monitor started, or last woke from a pause. Time before it is nobody's silence.
	Since time.Time
	// Drained repeats [Topology.Drain] once every connected router has drained for it.
	Drained Revision
	// Fenced repeats [FenceRequest.Election] once the operator's fence command has succeeded for it.
	Fenced Revision
}
