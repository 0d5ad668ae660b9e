package eventlog

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/pgbaton/pgbaton/internal/pause"
)

// Leading reports whether this member believes that it leads. Verify makes sure.
func (l *Log) Leading() bool {
	node := l.node.Load()
	return node != nil && node.State() == raft.Leader && l.Err() == nil
}

// Lead calls reign each time that this member becomes the leader, once it has
// applied all that earlier leaders committed. The reign's context ends with the
// leadership, and no two reigns overlap. Lead returns when ctx ends or the log fails.
func (l *Log) Lead(ctx context.Context, reign func(context.Context)) {
	abdicate := func() {}
	defer func() { abdicate() }()
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.Done():
			return
		case leading := <-l.node.Load().LeaderCh():
			abdicate()
			if leading {
				abdicate = l.enthrone(ctx, reign)
			}
		}
	}
}

func (l *Log) enthrone(ctx context.Context, reign func(context.Context)) (abdicate func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { // Raft cannot tell of a successor while it hangs in a write.
		defer cancel()
		for l.Leading() {
			if !pause.For(ctx, resendPause) {
				return
			}
		}
	})
	running.Go(func() {
		for l.await(ctx, barrier) != nil { // A transfer of leadership that fails refuses it for a while.
			if !pause.For(ctx, resendPause) {
				return
			}
		}
		reign(ctx)
	})
	return func() { cancel(); running.Wait() }
}

func barrier(node *raft.Raft) error { return node.Barrier(0).Error() }

// Verify returns nil if no other member had been elected when the call began.
// Raft's own check is not enough for a lease: it counts non-voters, and answers
// to heartbeats that were already on their way, however long ago they left.
func (l *Log) Verify(ctx context.Context) error {
	began := time.Now()
	for {
		if l.await(ctx, func(node *raft.Raft) error { return node.VerifyLeader().Error() }) != nil {
			return ErrNotLeader
		}
		if l.transport.confirmedSince(began, l.Members()) {
			return nil
		}
	}
}

// Resign hands the leadership to the voter that answered last, so that a planned stop costs no election.
func (l *Log) Resign(ctx context.Context) error {
	heirs := slices.DeleteFunc(l.Members(), func(m Member) bool { return m.Self || !m.Voter })
	if len(heirs) == 0 || l.Verify(ctx) != nil {
		return nil
	}
	heir := slices.MaxFunc(heirs, func(a, b Member) int { return l.transport.lastConfirmed(a.ID).Compare(l.transport.lastConfirmed(b.ID)) })
	return l.await(ctx, func(node *raft.Raft) error {
		return node.LeadershipTransferToServer(raft.ServerID(heir.ID), raft.ServerAddress(newPeerAddress(heir.ID, heir.Address))).Error()
	})
}
