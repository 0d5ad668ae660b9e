package plan

import (
	"slices"

	"github.com/pgbaton/pgbaton/fsm"
)

// Kind names a step. Each is idempotent, and a keeper may die in or between any of them.
type Kind string

const (
	// Idle has nothing to do until the next heartbeat or assignment.
	Idle Kind = "idle"
	// Await has nothing to do either, but writes may be waiting: observe again within milliseconds.
	Await Kind = "await"
	// Remember stores Memory durably.
	Remember Kind = "remember"
	// Kill stops PostgreSQL at once, and ends when every process of it is gone.
	Kill Kind = "kill"
	// Shutdown stops it cleanly.
	Shutdown Kind = "shutdown"
	// Init creates the cluster in an empty directory.
	Init Kind = "init"
	// Clone copies Upstream, and moves aside whatever data there was. It fails unless Upstream has reached its Position.
	Clone Kind = "clone"
	// Rewind takes the stopped server back to Upstream's history. It fails unless Upstream has reached its Position.
	Rewind Kind = "rewind"
	// Configure writes Config durably. If the server is running, it ends when every process has been told.
	Configure Kind = "configure"
	// Start launches the server in recovery. It need not wait for it to take connections.
	Start Kind = "start"
	// StartWritable launches a founder's server as a primary.
	StartWritable Kind = "start writable"
	// Recover stops the server, and ends Timeline with a shutdown checkpoint while no client can connect.
	// If the data is on another timeline it changes nothing, and its Verdict is Stranded.
	Recover Kind = "recover"
	// KeepSlots makes the slots match Config.Peers.
	KeepSlots Kind = "keep slots"
	// Measure waits until there is no WAL receiver and nothing left to replay, and gives the Position.
	Measure Kind = "measure"
	// Compare gives the Verdict on Position against Upstream. It fails unless Upstream has reached its own Position.
	Compare Kind = "compare"
	// Promote ends when the server is writable on Timeline.
	Promote Kind = "promote"
	// Confirm proves that Config.Sync is in force, then flushes one record and gives its end as the Position.
	Confirm Kind = "confirm"
	// Checkpoint makes one.
	Checkpoint Kind = "checkpoint"
)

// Step is one thing for the loop to do. Its Kind says which fields count.
type Step struct {
	Kind     Kind
	Memory   Memory
	Config   Config
	Upstream fsm.Upstream
	Position fsm.Position
	Timeline fsm.Timeline
	// Request is the revision that a Confirm or a Checkpoint answers.
	Request fsm.Revision
}

// Result is how a step ended.
type Result struct {
	Err error
	// Untouched says that a Rewind failed before it had changed anything.
	Untouched bool
	Position  fsm.Position
	Verdict   Verdict
}

// Verdict says what it takes for a node to follow an upstream.
type Verdict string

const (
	// Contained needs nothing: the node's WAL is a part of the upstream's.
	Contained Verdict = "contained"
	// Diverged needs a rewind.
	Diverged Verdict = "diverged"
	// Stranded needs a clone: the upstream no longer has the WAL that comes
	// next, or has another timeline under the node's timeline's number.
	Stranded Verdict = "stranded"
)

// Config is what the keeper's settings file and its lines in pg_hba.conf are made from.
type Config struct {
	Slot fsm.SlotName
	// Upstream is zero for no primary_conninfo.
	Upstream fsm.Peer
	Sync     fsm.Sync
	Peers    []fsm.Peer
	Admitted []string
	// Hurry is set in an election, in which replay must wait for no query and no delay.
	Hurry bool
	// Hidden is set on a former primary, which may hold commits that no quorum has. Clients must not read them.
	Hidden bool
}

// Attached reports whether a server with these settings streams from anyone.
func (c Config) Attached() bool { return c.Upstream != fsm.Peer{} }

func (c Config) equal(other Config) bool {
	return c.Slot == other.Slot && c.Hurry == other.Hurry && c.Hidden == other.Hidden && c.Upstream == other.Upstream && c.Sync.Equal(other.Sync) &&
		slices.Equal(c.Peers, other.Peers) && slices.Equal(c.Admitted, other.Admitted)
}

// Memory is what must outlive the keeper's process.
type Memory struct {
	Assignment fsm.Assignment `json:"assignment"`
	// Verified is the [fsm.Upstream.Chosen] whose history is known to contain this node's WAL.
	Verified fsm.Revision `json:"verified"`
	Rewind   RewindStage  `json:"rewind,omitempty"`
	// Led is the timeline that was handed to this node, which no other may add to. It is zero once the node follows again.
	Led fsm.Timeline `json:"led,omitempty"`
}

// RewindStage says how far a rewind has come. It is empty when the data is sound.
type RewindStage string

const (
	// rewinding data is of no use unless this very process finishes the rewind.
	rewinding RewindStage = "started"
	// rewound data is of no use until it has replayed WAL from the same upstream.
	rewound RewindStage = "replaying"
)

func (m *Memory) equal(other *Memory) bool {
	return m.Assignment.Revision == other.Assignment.Revision && m.Verified == other.Verified && m.Rewind == other.Rewind && m.Led == other.Led
}
