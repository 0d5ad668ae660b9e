package sim

import (
	"slices"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/keeper/plan"
)

const (
	replyInterval = time.Second
	// silenceTimeout is how long both ends go on showing a connection that was cut.
	silenceTimeout = 10 * time.Second
)

type receiver struct {
	upstream  fsm.NodeName
	slot      fsm.SlotName
	streaming bool
	heardAt   time.Duration
}

type sender struct {
	plan.Sender
	standby *host
	heardAt time.Duration
}

func (s *server) redirectReceiver() {
	if s.receiver.upstream != s.file.Upstream.Name && s.state != fsm.ServerWritable {
		s.receiver = receiver{upstream: s.file.Upstream.Name, slot: s.file.Slot}
		s.receive()
		s.host.keeper.wake()
	}
}

func (s *server) feedStandbys() {
	for _, other := range s.host.world.hosts {
		if other.server.receiver.upstream == s.host.name {
			other.server.receive()
		}
	}
}

// receive fetches what the upstream has, if it can be reached and there is anything to say.
func (s *server) receive() {
	w := s.host.world
	if !s.running() || s.frozen || s.recovering {
		return
	}
	s.openWhenConsistent()
	if s.receiver.upstream == "" || s.host.stalled {
		return
	}
	upstream := &w.host(s.receiver.upstream).server
	switch {
	case !w.network.connects(s.host.place, upstream.host.place) || upstream.frozen:
		s.receiver.streaming = s.receiver.streaming && w.now-s.receiver.heardAt < silenceTimeout
	case !upstream.serves(s):
		s.receiver.streaming = false
	case !s.receiver.streaming || s.wal != upstream.wal || w.now-s.receiver.heardAt > replyInterval-heartbeat:
		s.fetch(upstream)
	}
}

func (s *server) serves(standby *server) bool {
	return s.up() && s.system == standby.system && standby.wal.LSN >= s.keptFrom &&
		slices.ContainsFunc(s.slots, func(p fsm.Peer) bool { return p.Slot == standby.receiver.slot })
}

func (s *server) fetch(upstream *server) {
	w, sent, incarnation, theirs := s.host.world, upstream.wal, s.incarnation, upstream.incarnation
	w.network.send(upstream.host.place, s.host.place, func() {
		if s.incarnation != incarnation || s.receiver.upstream != upstream.host.name || s.frozen || s.host.stalled {
			return
		}
		s.take(sent)
		// A diverged standby replies too, once, before it is turned away.
		reply := sender{plan.Sender{Slot: s.receiver.slot, Flushed: s.wal.LSN, Replied: s.host.clock.at(w.now)}, s.host, 0}
		w.network.send(s.host.place, upstream.host.place, func() {
			if upstream.incarnation == theirs && upstream.answers() {
				upstream.hear(reply)
			}
		})
	})
}

func (s *server) take(sent *record) {
	w, wasStreaming := s.host.world, s.receiver.streaming
	s.receiver.streaming, s.receiver.heardAt = sent.contains(s.wal) || s.wal.contains(sent) && wasStreaming, w.now
	if sent != s.wal && sent.contains(s.wal) {
		s.wal = sent
		s.later(w.mostly(time.Millisecond, time.Second), func() { s.replay(sent) })
	}
	if !wasStreaming {
		s.host.keeper.wake()
	}
}

func (s *server) replay(upTo *record) {
	if upTo.LSN > s.replayed.LSN && s.state != fsm.ServerWritable {
		s.replayed, s.snapshotPending = upTo, false
		s.openWhenConsistent()
		s.host.keeper.wakeIfWaiting()
	}
}

func (s *server) openWhenConsistent() {
	if s.state == fsm.ServerStarting && !s.snapshotPending && (s.consistentAt == nil || s.replayed.contains(s.consistentAt)) {
		s.state, s.consistentAt = fsm.ServerInRecovery, nil
		if s.torn {
			s.host.world.violate("%s came up on data that a rewind had left half done", s.host.name)
		}
	}
}

func (s *server) hear(reply sender) {
	reply.heardAt = s.host.world.now
	if known := slices.IndexFunc(s.senders, func(old sender) bool { return old.Slot == reply.Slot }); known < 0 {
		s.senders = append(s.senders, reply)
	} else if reply.Replied.After(s.senders[known].Replied) {
		s.senders[known] = reply
	}
	s.release()
}

func (s *server) dropDeadSenders() {
	w := s.host.world
	s.senders = slices.DeleteFunc(s.senders, func(old sender) bool {
		theirs := &old.standby.server.receiver
		closed := (theirs.upstream != s.host.name || !theirs.streaming) && w.network.connects(s.host.place, old.standby.place)
		return closed || w.now-old.heardAt > silenceTimeout
	})
}
