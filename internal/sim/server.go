package sim

import (
	"slices"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/keeper/plan"
)

// server models one PostgreSQL, with the habits that make failover hard: a
// reload takes effect piecemeal, a WAL receiver outlives it, and replay lags.
type server struct {
	host *host

	// On disk.
	system fsm.SystemID
	wal    *record
	// consistentAt must be replayed before a rewound server takes connections.
	consistentAt *record
	// torn data was being rewound when that was interrupted.
	torn bool
	// snapshotPending keeps the server closed until it has replayed WAL from a later time.
	snapshotPending bool
	keptFrom        fsm.LSN
	overridden      bool
	file            plan.Config
	slots           []fsm.Peer

	// In memory.
	state       fsm.Server
	incarnation int
	frozen      bool
	recovering  bool
	closing     bool
	replayed    *record
	sync        fsm.Sync
	// waits is the checkpointer's switch: without it no commit waits, whatever sync says.
	waits    bool
	receiver receiver
	senders  []sender
	waiting  []*commit
}

func (s *server) running() bool { return s.state != fsm.ServerStopped }

func (s *server) up() bool { return s.state == fsm.ServerInRecovery || s.state == fsm.ServerWritable }

func (s *server) answers() bool { return s.up() && !s.frozen }

// later runs act after the delay, or once the server is thawed, unless it has been stopped meanwhile.
func (s *server) later(delay time.Duration, act func()) {
	incarnation := s.incarnation
	s.host.world.after(delay, func() {
		switch {
		case s.incarnation != incarnation || !s.running():
		case s.frozen:
			s.later(heartbeat, act)
		default:
			act()
		}
	})
}

func (s *server) start(writable bool) {
	w := s.host.world
	if s.running() || s.wal == nil {
		return
	}
	s.incarnation++
	s.state, s.recovering, s.frozen, s.closing = fsm.ServerStarting, true, false, false
	s.sync, s.waits, s.replayed = s.file.Sync, s.file.Sync.K > 0, s.wal
	s.receiver = receiver{upstream: s.file.Upstream.Name, slot: s.file.Slot}
	s.later(w.mostly(50*time.Millisecond, 3*time.Second), func() {
		s.recovering = false
		if writable {
			s.becomeWritable()
		}
		s.receive()
		s.host.keeper.wake()
	})
}

func (s *server) becomeWritable() {
	s.state, s.receiver, s.replayed, s.snapshotPending = fsm.ServerWritable, receiver{}, s.wal, false
	s.host.world.judge.becameWritable(s.host)
	s.release()
	s.feedStandbys()
}

func (s *server) promote(timeline fsm.Timeline) {
	s.wal = s.wal.next(timeline)
	s.becomeWritable()
}

func (s *server) stop() {
	if s.running() {
		s.state, s.frozen, s.receiver, s.senders, s.waiting = fsm.ServerStopped, false, receiver{}, nil, nil
	}
}

// reload tells the backends at once, and the checkpointer and the WAL receiver in their own time.
func (s *server) reload() {
	w := s.host.world
	s.sync = s.file.Sync
	if s.waits != (s.sync.K > 0) {
		s.later(w.mostly(time.Millisecond, 2*time.Second), func() {
			s.waits = s.sync.K > 0
			s.release()
			s.host.keeper.wake()
		})
	}
	if s.receiver.upstream != s.file.Upstream.Name && s.state != fsm.ServerWritable {
		s.later(w.mostly(5*time.Millisecond, 1500*time.Millisecond), s.redirectReceiver)
	}
	s.release()
}

// settled reports whether there is no WAL receiver, and nothing left to replay.
func (s *server) settled() bool { return s.receiver.upstream == "" && s.replayed == s.wal }

func (s *server) position() fsm.Position {
	switch s.state {
	case fsm.ServerWritable:
		return s.wal.Position
	case fsm.ServerInRecovery:
		return s.replayed.Position
	default:
		return fsm.Position{}
	}
}

// commit is a client's write, sent straight to this server.
func (s *server) commit() {
	if s.state != fsm.ServerWritable || s.frozen || s.closing || s.host.stalled {
		return
	}
	s.wal = s.wal.next(s.wal.Timeline)
	s.waiting = append(s.waiting, &commit{record: s.wal, host: s.host, sentAt: s.host.world.now})
	s.release()
	s.feedStandbys()
}

// release acknowledges commits as PostgreSQL does: by name and LSN, with no regard to whose WAL that LSN is in.
func (s *server) release() {
	if j := &s.host.world.judge; s.state == fsm.ServerWritable && s.sync.K == 0 && !slices.Contains(j.alone, s.wal.Timeline) {
		j.alone = append(j.alone, s.wal.Timeline)
	}
	s.waiting = slices.DeleteFunc(s.waiting, func(c *commit) bool {
		if s.waits && !s.overridden && s.flushedBy(c.record.LSN) < s.sync.K {
			return false
		}
		s.host.world.judge.acknowledged(c)
		return true
	})
}

func (s *server) flushedBy(lsn fsm.LSN) (members int) {
	for _, sender := range s.senders {
		if sender.Flushed >= lsn && s.sync.Members.Has(sender.standby.name) {
			members++
		}
	}
	return members
}

func (s *server) facts() plan.Facts {
	facts := plan.Facts{SystemID: s.system, MajorVersion: 18, Server: s.state, Incarnation: s.incarnation, Unanswered: s.frozen, Overridden: s.overridden}
	facts.Closed = s.state == fsm.ServerStarting && !s.recovering && s.snapshotPending && s.consistentAt == nil
	if s.host.stalled {
		facts.StalledFor = s.host.world.now - s.host.stalledAt
	}
	if s.answers() {
		s.dropDeadSenders()
		facts.Position, facts.Streaming = s.position(), s.receiver.streaming
		facts.Senders = make([]plan.Sender, len(s.senders))
		for i, sender := range s.senders {
			facts.Senders[i] = sender.Sender
		}
	}
	return facts
}
