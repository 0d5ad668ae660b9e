package eventlog

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/pgbaton/pgbaton/internal/pause"
)

const (
	// peerTimeout bounds one exchange with a peer, and so how long a dead connection is trusted.
	peerTimeout = 2 * time.Second
	// resendPause is the wait before entries are offered again to a peer that did not answer.
	resendPause = 50 * time.Millisecond
	// peerConnections is the size of the pool to each peer: heartbeats, entries and votes.
	peerConnections = 3
)

var errStalled = errors.New("a write to this monitor's disk hangs, so it makes way for another leader")

// transport adds to Raft's own: it notes when each peer last confirmed this leader,
// loses no time over a peer that was down, and silences a leader whose disk hangs.
type transport struct {
	*raft.NetworkTransport
	life context.Context // Raft's interface passes none.
	// wanted reports whether this member still leads in that term, with that peer.
	wanted  func(term uint64, peer raft.ServerAddress) bool
	stalled func() bool

	mu        sync.Mutex
	confirmed map[raft.ServerID]time.Time
}

func newTransport(s *streams, logger hclog.Logger, wanted func(uint64, raft.ServerAddress) bool, stalled func() bool) *transport {
	network := raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: s, Logger: logger, Timeout: peerTimeout, MaxPool: peerConnections,
		MaxRPCsInFlight:         1, // A pipeline would bypass AppendEntries.
		MsgpackUseNewTimeFormat: true,
	})
	return &transport{NetworkTransport: network, life: s.life, wanted: wanted, stalled: stalled, confirmed: map[raft.ServerID]time.Time{}}
}

// AppendEntries retries by itself because Raft would back off for up to ten
// seconds, and a member that has just returned may be needed for the next commit.
func (t *transport) AppendEntries(id raft.ServerID, peer raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	heartbeat := request.PrevLogEntry == 0 && len(request.Entries) == 0
	for {
		err := t.offer(id, peer, request, response)
		if err == nil || heartbeat || !pause.For(t.life, resendPause) || !t.wanted(request.Term, peer) {
			return err
		}
	}
}

// offer sends nothing while the disk hangs. Raft's heartbeats would go on, and keep a leader that can log nothing.
func (t *transport) offer(id raft.ServerID, peer raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	if t.stalled() {
		return errStalled
	}
	sent := time.Now()
	err := t.NetworkTransport.AppendEntries(id, peer, request, response)
	if err == nil && response.Term == request.Term {
		t.confirm(id, sent)
	}
	return err
}

// InstallSnapshot cannot read its data twice. To spare Raft's back-off, it holds a failure until the peer answers again.
func (t *transport) InstallSnapshot(id raft.ServerID, peer raft.ServerAddress, request *raft.InstallSnapshotRequest, response *raft.InstallSnapshotResponse, data io.Reader) error {
	err := t.NetworkTransport.InstallSnapshot(id, peer, request, response, data)
	for failed := time.Now(); err != nil && t.lastConfirmed(MemberID(id)).Before(failed); {
		if !pause.For(t.life, resendPause) || !t.wanted(request.Term, peer) {
			break
		}
	}
	return err
}

func (t *transport) RequestPreVote(id raft.ServerID, peer raft.ServerAddress, request *raft.RequestPreVoteRequest, response *raft.RequestPreVoteResponse) error {
	return pastDeadConnections(func() error { return t.NetworkTransport.RequestPreVote(id, peer, request, response) })
}

func (t *transport) RequestVote(id raft.ServerID, peer raft.ServerAddress, request *raft.RequestVoteRequest, response *raft.RequestVoteResponse) error {
	return pastDeadConnections(func() error { return t.NetworkTransport.RequestVote(id, peer, request, response) })
}

// pastDeadConnections asks again at once. The pool may be full of connections
// from before the peer's restart, and each would cost a round of the election.
func pastDeadConnections(ask func() error) (err error) {
	for range peerConnections + 1 {
		err = ask()
		if failure, is := errors.AsType[net.Error](err); err == nil || is && failure.Timeout() {
			break
		}
	}
	return err
}

func (t *transport) confirm(id raft.ServerID, sent time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if sent.After(t.confirmed[id]) {
		t.confirmed[id] = sent
	}
}

// confirmedSince reports whether a majority has accepted a message that was sent after since.
func (t *transport) confirmedSince(since time.Time, members []Member) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	voters := slices.DeleteFunc(members, func(m Member) bool { return !m.Voter })
	votes := 0
	for _, voter := range voters {
		if voter.Self || !t.confirmed[raft.ServerID(voter.ID)].Before(since) {
			votes++
		}
	}
	return votes > len(voters)/2
}

func (t *transport) lastConfirmed(id MemberID) time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.confirmed[raft.ServerID(id)]
}
