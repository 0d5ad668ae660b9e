package fsm

import "time"

const (
	// MaxNodes is the most nodes that one formation may have.
	MaxNodes = 32
	// MaxPriority is the highest candidate priority.
	MaxPriority = 100
	// Heartbeat is how often a keeper reports when nothing changes.
	Heartbeat = 100 * time.Millisecond
)

const (
	maxKeyLength = 128
	maxAdmitted  = 1024 // hosts in pg_hba.conf; past it, the one admitted first makes room
	maxDropped   = 256  // dropped keepers that are still told so when they come back

	caughtUpLag      Bytes = 16 << 20  // a standby this close joins the quorum
	maxSwitchoverLag Bytes = 256 << 20 // writes would pause while a target replays more than this

	checkpointDeadline = 5 * time.Minute  // for the checkpoint before a switchover, while writes go on
	shutdownDeadline   = 2 * time.Second  // for a clean shutdown; after it the standbys leave anyway
	joinDeadline       = 3 * time.Second  // for WAL to start flowing to or from the candidate
	roundDeadline      = 30 * time.Second // for one candidate to get ready, and again to be promoted

	// leaseMargin comes on top of the time by which a keeper stops its primary early.
	leaseMargin = 100 * time.Millisecond

	// drainMargin lets the end of a drain reach the routers, through a change of monitor leader if need be.
	drainMargin = time.Second

	freeFailovers = 3 // in a row, before the back-off starts
	maxBackoff    = 30 * time.Second
	stableReign   = 5 * time.Minute // a reign this long ends a streak of failovers
)
