package plan

import (
	"time"

	"github.com/pgbaton/pgbaton/fsm"
)

// Facts are one look at the local PostgreSQL.
type Facts struct {
	// SystemID is zero if PGDATA holds no cluster.
	SystemID     fsm.SystemID
	MajorVersion int

	// Server is stopped only when every process is gone. If a running server
	// gives no answer, it keeps its last known value and Unanswered is set.
	Server     fsm.Server
	Unanswered bool
	// Closed says that a starting server is consistent, and yet has long taken no connections. It
	// stopped during a transaction with many subtransactions, and waits for WAL that shows its end.
	Closed bool
	// Stopping says that somebody other than the keeper has told the server to shut down.
	Stopping bool
	// Overridden says that the operator's files override synchronous_standby_names or synchronous_commit.
	Overridden bool
	// Incarnation changes whenever the server is started anew. The postmaster's pid will do.
	Incarnation int
	// Exit says why a stopped server stopped, if that is known.
	Exit string
	// StalledFor is how long a write to the disk, or a knock at the postmaster, has been hanging.
	StalledFor time.Duration

	// Position is flushed on a primary, and replayed on a standby.
	Position fsm.Position
	// Streaming says that the WAL receiver is.
	Streaming bool
	// Senders are the rows of pg_stat_replication.
	Senders []Sender
}

// Sender is a standby as its primary sees it.
type Sender struct {
	Slot    fsm.SlotName
	Flushed fsm.LSN
	// Replied is on the standby's clock, so it only serves to tell one reply from the next.
	Replied time.Time
}

func (f *Facts) running() bool { return f.Server != fsm.ServerStopped }

func (f *Facts) up() bool { return f.Server == fsm.ServerInRecovery || f.Server == fsm.ServerWritable }

func (f *Facts) sender(slot fsm.SlotName) (latest Sender, found bool) {
	// A standby that has reconnected can have a dead connection beside the live one.
	for _, s := range f.Senders {
		if s.Slot == slot && (!found || s.Replied.After(latest.Replied)) {
			latest, found = s, true
		}
	}
	return latest, found
}
