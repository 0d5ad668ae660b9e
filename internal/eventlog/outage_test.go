package eventlog

import (
	"bytes"
	"context"
	"reflect"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/raft"
	"go.etcd.io/bbolt"
)

// stallDisk makes every write hang until resume is called, by taking the database's own write lock.
func (m *member) stallDisk(t *testing.T) (resume func()) {
	t.Helper()
	db := (*bbolt.DB)(reflect.ValueOf(m.store.BoltStore).Elem().FieldByName("conn").UnsafePointer())
	tx, err := db.Begin(true)
	must(t, err)
	resume = func() { _ = tx.Rollback() }
	t.Cleanup(resume)
	return resume
}

func (m *member) server() (raft.ServerID, raft.ServerAddress) {
	return raft.ServerID(m.ID()), raft.ServerAddress(m.address())
}

func TestALeaderWhoseDiskHangsIsReplaced(t *testing.T) {
	members := group(t, 3)
	stalled := members[0]
	resume := stalled.stallDisk(t)
	ctx, cancel := context.WithTimeout(t.Context(), heartbeatTimeout)
	defer cancel()
	if stalled.Append(ctx, next(t, "lost", History{})) == nil {
		t.Fatal("an append was called done without a disk")
	}
	leaderOf(t, members[1:]...).grow(t, "one", 1)
	eventually(t, "the old reign to end", func() bool { return !stalled.ready.Load() })
	resume()
	eventually(t, "the old leader to catch up", func() bool { return asJSON(t, stalled) == asJSON(t, members[1]) })
}

func TestNoVoteIsLostToAConnectionFromBeforeARestart(t *testing.T) {
	candidate, voter := openLeader(t, Config{Dir: t.TempDir()}), openLeader(t, Config{Dir: t.TempDir()})
	id, address := voter.server()
	header := raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(candidate.ID()), Addr: []byte(candidate.address())}
	for _, ask := range []func() error{
		func() error {
			return candidate.transport.RequestPreVote(id, address, &raft.RequestPreVoteRequest{RPCHeader: header}, new(raft.RequestPreVoteResponse))
		},
		func() error {
			return candidate.transport.RequestVote(id, address, &raft.RequestVoteRequest{RPCHeader: header}, new(raft.RequestVoteResponse))
		},
	} {
		must(t, ask())
		voter.stop()
		voter = open(t, voter.config)
		must(t, ask())
	}
}

// Raft doubles its pause with each failure, so an outage must count as one.
func TestASnapshotFailsOnceForAMemberThatIsDown(t *testing.T) {
	leader := openLeader(t, Config{Dir: t.TempDir()})
	down := leader.admit(t, Config{Dir: t.TempDir()})
	down.stop()
	var failed atomic.Bool
	go func() {
		id, address := down.server()
		request := &raft.InstallSnapshotRequest{Term: leader.node.Load().CurrentTerm()}
		failed.Store(leader.transport.InstallSnapshot(id, address, request, new(raft.InstallSnapshotResponse), bytes.NewReader(nil)) != nil)
	}()
	eventually(t, "the leader to miss the member", func() bool { return !leader.Answering(Member{ID: down.ID()}) })
	if failed.Load() {
		t.Fatal("Raft was told to try again while the member was still down")
	}
	open(t, down.config)
	eventually(t, "Raft to be told to try again", failed.Load)
}

// Raft empties the log only after it has installed a snapshot. A crash in between leaves a gap.
func TestAGapThatASnapshotCoversIsNoDamage(t *testing.T) {
	m := openLeader(t, Config{Dir: t.TempDir()})
	m.grow(t, "one", 5)
	must(t, m.node.Load().Snapshot().Error())
	m.grow(t, "one", 3)
	before := asJSON(t, m)
	must(t, m.store.DeleteRange(4, 6))
	m.stop()
	m = openLeader(t, m.config)
	if after := asJSON(t, m); after != before {
		t.Fatalf("before the restart: %s\nafter: %s", before, after)
	}
	last, err := m.store.LastIndex()
	must(t, err)
	must(t, m.store.DeleteRange(last-2, last-2))
	m.stop()
	_, err = tryOpen(t, m.config)
	wantError(t, err, "damaged")
}

func TestANewLeaderGivesAMemberTimeToAnswerBeforeReplacingIt(t *testing.T) {
	leader := openLeader(t, Config{Dir: t.TempDir()})
	live := leader.admit(t, Config{Dir: t.TempDir()})
	leader.transport.mu.Lock()
	clear(leader.transport.confirmed)
	leader.transport.mu.Unlock()
	wantError(t, leader.Admit(t.Context(), MemberID(newID()), live.config.Advertise), "already running")
}
