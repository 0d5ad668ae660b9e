package eventlog

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/pgbaton/pgbaton/internal/pause"
)

const (
	// maxMembers leaves room to replace members of a group of five or seven.
	maxMembers = 9
	// answeringWithin is how recently a member must have answered the leader to count as up.
	answeringWithin = 4 * heartbeatTimeout
)

// Member is a monitor of the group.
type Member struct {
	ID      MemberID
	Address string
	Voter   bool
	Leader  bool
	// Self marks the member that made the list.
	Self bool
}

// ID names this member.
func (l *Log) ID() MemberID { return l.identity.Load().Member }

// Group names this member's group. It is empty until the member has joined one.
func (l *Log) Group() GroupID { return l.identity.Load().Group }

// Joined records the group that has admitted this member. From then on an
// empty log counts as damage, so call it only once Applied is above zero.
func (l *Log) Joined(group GroupID) error {
	if err := l.adopt(group); err != nil {
		return writeError(l.config.Dir, err)
	}
	return nil
}

func (l *Log) adopt(group GroupID) error {
	id := *l.identity.Load()
	if id.Group == group {
		return nil
	}
	id.Group = group
	if err := id.write(l.config.Dir); err != nil {
		return err
	}
	l.identity.Store(&id)
	return nil
}

func (l *Log) address() peerAddress { return newPeerAddress(l.ID(), l.config.Advertise) }

func (l *Log) servers() []raft.Server {
	if node := l.node.Load(); node != nil {
		return node.GetConfiguration().Configuration().Servers
	}
	return nil
}

// Members lists the group as this member knows it, by address.
func (l *Log) Members() (members []Member) {
	for _, server := range l.servers() {
		_, leader := l.node.Load().LeaderWithID()
		id, address := peerAddress(server.Address).split()
		members = append(members, Member{
			ID: id, Address: address, Voter: server.Suffrage == raft.Voter, Leader: server.ID == leader, Self: id == l.ID(),
		})
	}
	slices.SortFunc(members, func(a, b Member) int { return cmp.Compare(a.Address, b.Address) })
	return members
}

// Member finds a member by its ID.
func (l *Log) Member(id MemberID) (Member, bool) {
	for _, member := range l.Members() {
		if member.ID == id {
			return member, true
		}
	}
	return Member{}, false
}

// Alone reports whether this member is the whole group.
func (l *Log) Alone() bool {
	members := l.Members()
	return len(members) == 1 && members[0].Self
}

// Answering reports whether a member has lately answered this one, which must be the leader.
func (l *Log) Answering(m Member) bool {
	return m.Self || time.Since(l.transport.lastConfirmed(m.ID)) < answeringWithin
}

// Applied is how far this member has followed the log, in Raft's own numbering.
func (l *Log) Applied() uint64 { return l.node.Load().AppliedIndex() }

// Admit adds a member without a vote, or records a known member's new address.
// It replaces another member at that address, whose directory must be gone.
func (l *Log) Admit(ctx context.Context, id MemberID, address string) error {
	if len(id) != memberIDLength {
		return refuse("%.40q is not the ID of a monitor", id)
	}
	members := l.Members()
	known := slices.IndexFunc(members, func(m Member) bool { return m.ID == id })
	switch holder := slices.IndexFunc(members, func(m Member) bool { return m.Address == address }); {
	case holder >= 0 && holder == known:
		return nil
	case holder >= 0:
		if err := l.replace(ctx, members[holder]); err != nil {
			return err
		}
	case known < 0 && len(members) >= maxMembers:
		return refuse("the group has %d monitors, which is the most allowed\n  drop one first:  ctl drop monitor --address ADDRESS", maxMembers)
	}
	return l.await(ctx, func(node *raft.Raft) error { // A voter stays one.
		return node.AddNonvoter(raft.ServerID(id), raft.ServerAddress(newPeerAddress(id, address)), 0, 0).Error()
	})
}

func (l *Log) replace(ctx context.Context, old Member) error {
	began := time.Now()
	for !old.Self && l.transport.lastConfirmed(old.ID).Before(began) {
		if time.Since(began) >= answeringWithin { // A new leader has not heard from it before.
			return l.Drop(ctx, old.Address)
		}
		if !pause.For(ctx, resendPause) {
			return ErrNotLeader
		}
	}
	return refuse("a monitor of the group is already running at %s\n  give this one its own --advertise address", old.Address)
}

// Promote gives an admitted member its vote.
func (l *Log) Promote(ctx context.Context, m Member) error {
	return l.await(ctx, func(node *raft.Raft) error {
		return node.AddVoter(raft.ServerID(m.ID), raft.ServerAddress(newPeerAddress(m.ID, m.Address)), 0, 0).Error()
	})
}

// Drop removes the member at an address, unless those that remain could not decide.
func (l *Log) Drop(ctx context.Context, address string) error {
	members := l.Members()
	i := slices.IndexFunc(members, func(m Member) bool { return m.Address == address })
	if i < 0 {
		return refuse("no monitor has the address %.300s\n  list them:  ctl show monitors", address)
	}
	id := raft.ServerID(members[i].ID)
	if err := l.canDecide(slices.Delete(members, i, i+1), address); err != nil {
		return err
	}
	return l.await(ctx, func(node *raft.Raft) error { return node.RemoveServer(id, 0, 0).Error() })
}

func (l *Log) canDecide(rest []Member, without string) error {
	voters := slices.DeleteFunc(rest, func(m Member) bool { return !m.Voter })
	if len(voters) == 0 {
		return refuse("cannot drop %s: it is the only voting monitor\n  add another first:  monitor run --join %[1]s", without)
	}
	silent := slices.DeleteFunc(slices.Clone(voters), l.Answering)
	if len(voters)-len(silent) <= len(voters)/2 {
		return refuse("cannot drop %s: the rest would have no majority, because %s does not answer\n  start that monitor, or drop it first:  ctl drop monitor --address %[2]s", without, silent[0].Address)
	}
	return nil
}
