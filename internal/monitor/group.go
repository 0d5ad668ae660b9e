package monitor

import (
	"bufio"
	"context"
	"io"
	"slices"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/eventlog"
	"github.com/pgbaton/pgbaton/internal/pause"
	pb "github.com/pgbaton/pgbaton/proto"
)

// caughtUpEntries is how far behind the leader a new member may be when it gets its vote.
const caughtUpEntries = 256

type groupService struct {
	pb.UnimplementedGroupServiceServer
	m *Monitor
}

func (m *Monitor) group() *pb.Group {
	group := &pb.Group{Id: string(m.log.Group()), Self: string(m.log.ID()), Leading: m.reign.Load() != nil}
	for _, member := range m.log.Members() {
		entry := &pb.Member{Id: string(member.ID), Address: member.Address, Voter: member.Voter, Leader: member.Leader}
		if member.Self { // The log may not have its new address yet.
			entry.Address = m.Address()
		}
		if group.GetLeading() {
			entry.Answering = new(m.log.Answering(member))
		}
		group.Members = append(group.Members, entry)
	}
	return group
}

// watchMembers has the streams pass a change on at once: the monitor that a keeper was given may be the next to go.
func (m *Monitor) watchMembers(ctx context.Context) {
	for known := m.log.Members(); pause.For(ctx, membershipCheck); {
		if members := m.log.Members(); !slices.Equal(members, known) {
			known = members
			m.regrouped.fire()
		}
	}
}

func (g groupService) GetGroup(context.Context, *pb.GetGroupRequest) (*pb.GetGroupResponse, error) {
	return &pb.GetGroupResponse{Group: g.m.group()}, nil
}

// changeGroup runs one change of membership at a time, on a leader that is sure to be one.
func (m *Monitor) changeGroup(ctx context.Context, change func() error) error {
	m.membership.Lock()
	defer m.membership.Unlock()
	if m.reign.Load() == nil || m.log.Verify(ctx) != nil {
		return eventlog.ErrNotLeader
	}
	return change()
}

func (g groupService) Join(ctx context.Context, request *pb.JoinRequest) (*pb.JoinResponse, error) {
	log, id := g.m.log, eventlog.MemberID(request.GetId())
	err := g.m.changeGroup(ctx, func() error {
		if err := g.m.checkJoin(ctx, request); err != nil {
			return err
		}
		if err := log.Admit(ctx, id, request.GetAddress()); err != nil {
			return err
		}
		member, _ := log.Member(id)
		if member.Voter || request.GetGroup() == "" || !log.Answering(member) || request.GetApplied()+caughtUpEntries < log.Applied() {
			return nil
		}
		g.m.config.Logger.Info("a monitor has caught up, and gets a vote", "address", member.Address)
		return log.Promote(ctx, member)
	})
	member, _ := log.Member(id)
	return &pb.JoinResponse{Group: string(log.Group()), Voter: member.Voter}, err
}

func (m *Monitor) checkJoin(ctx context.Context, request *pb.JoinRequest) error {
	if err := checkAddress(request.GetAddress()); err != nil {
		return refuse(fsm.Invalid, "%s\n  give another --advertise address", err)
	}
	_, member := m.log.Member(eventlog.MemberID(request.GetId()))
	switch group, local := eventlog.GroupID(request.GetGroup()), callerHost(ctx).IsLoopback(); {
	case group != "" && group != m.log.Group():
		return refuse(fsm.NotNow, "this monitor's directory belongs to another group than that of %s\n  to join that one, start with an empty --data-dir; to stay apart, leave out --join", m.Address())
	case group != "" && !member:
		return refuse(fsm.Unknown, "this monitor was dropped from its group\n  to add it again, empty its --data-dir and run it with --join")
	case !member && !local && loopback(request.GetAddress()):
		return refuse(fsm.Invalid, "other hosts cannot reach a monitor at %s\n  give --advertise an address that they can", request.GetAddress())
	}
	return nil
}

func (g groupService) DropMember(ctx context.Context, request *pb.DropMemberRequest) (*pb.DropMemberResponse, error) {
	err := g.m.changeGroup(ctx, func() error { return g.m.log.Drop(ctx, request.GetAddress()) })
	if err == nil {
		g.m.config.Logger.Info("a monitor was dropped", "address", request.GetAddress())
	}
	return &pb.DropMemberResponse{}, err
}

func (g groupService) Backup(_ *pb.BackupRequest, stream pb.GroupService_BackupServer) error {
	if _, err := g.m.pick(""); err != nil {
		return err
	}
	chunks := bufio.NewWriterSize(chunkWriter{stream}, backupChunkBytes)
	if err := g.m.log.Backup(chunks); err != nil {
		return err
	}
	return chunks.Flush()
}

type chunkWriter struct{ stream pb.GroupService_BackupServer }

func (w chunkWriter) Write(data []byte) (int, error) {
	return len(data), w.stream.Send(&pb.BackupResponse{Chunk: slices.Clone(data)})
}

// Restore fills an unused directory from a backup, and returns the formations in
// it. Each is marked so that nothing is decided for it until its keepers have been heard.
func Restore(dataDir string, backup io.Reader) ([]fsm.FormationName, error) {
	return eventlog.Restore(dataDir, backup, func(h eventlog.History) eventlog.Proposal {
		return eventlog.Proposal{Formation: h.Formation.Name, DecidedOn: h.Revision(), Time: time.Now(), Events: []fsm.Event{fsm.Restored()}}
	})
}
