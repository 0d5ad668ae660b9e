package wire

import (
	"strings"

	"github.com/pgbaton/pgbaton/fsm"
	pb "github.com/pgbaton/pgbaton/proto"
)

// maxTextBytes bounds what a keeper says for people to read.
const maxTextBytes = 2048

// Text makes any string fit to send. Protobuf refuses one that is not UTF-8,
// and PostgreSQL's messages are in whatever encoding the locale has.
func Text(s string) string {
	return strings.ToValidUTF8(s[:min(len(s), maxTextBytes)], "?")
}

// FromRegistration encodes a registration.
func FromRegistration(r fsm.Registration) *pb.RegisterRequest {
	return &pb.RegisterRequest{
		Formation: string(r.Formation), FormationId: string(r.FormationID), Name: string(r.Name), Key: string(r.Key),
		Address: fromAddress(r.Address), CandidatePriority: fromInt(r.CandidatePriority), ReplicationQuorum: r.ReplicationQuorum,
		Database: r.Database, SystemId: uint64(r.SystemID), MajorVersion: fromInt(r.MajorVersion),
	}
}

// ToRegistration decodes a registration.
func ToRegistration(r *pb.RegisterRequest) fsm.Registration {
	return fsm.Registration{
		Formation: fsm.FormationName(r.GetFormation()), FormationID: fsm.FormationID(r.GetFormationId()),
		Name: fsm.NodeName(r.GetName()), Key: fsm.NodeKey(r.GetKey()), Address: toAddress(r.GetAddress()),
		CandidatePriority: int(r.GetCandidatePriority()), ReplicationQuorum: r.GetReplicationQuorum(),
		Database: r.GetDatabase(), SystemID: fsm.SystemID(r.GetSystemId()), MajorVersion: int(r.GetMajorVersion()),
	}
}

// FromReport encodes a report.
func FromReport(sequence uint64, r fsm.Report) *pb.Report {
	return &pb.Report{
		Sequence: sequence, State: string(r.State), Done: uint64(r.Done), DetachedFor: fromDuration(r.DetachedFor),
		Server: string(r.Server), SystemId: uint64(r.SystemID), MajorVersion: fromInt(r.MajorVersion),
		Position: FromPosition(r.Position), EndOfWal: FromPosition(r.EndOfWAL), NeedsRebuild: r.NeedsRebuild,
		UnresponsiveFor: fromDuration(r.UnresponsiveFor), StalledFor: fromDuration(r.StalledFor),
		Upstream: uint64(r.Upstream), Streaming: r.Streaming, UpstreamSilentFor: fromDuration(r.UpstreamSilentFor),
		Abdicated: uint64(r.Abdicated), Standbys: Each(r.Standbys, fromStandby),
		Confirmed: uint64(r.Confirmed), ConfirmedAt: FromPosition(r.ConfirmedAt), Checkpointed: uint64(r.Checkpointed), Overridden: r.Overridden,
		Activity: Text(r.Activity), Problem: Text(r.Problem),
	}
}

// ToReport decodes a report.
func ToReport(r *pb.Report) fsm.Report {
	return fsm.Report{
		State: fsm.State(Text(r.GetState())), Done: fsm.Revision(r.GetDone()), DetachedFor: toDuration(r.GetDetachedFor()),
		Server: fsm.Server(Text(r.GetServer())), SystemID: fsm.SystemID(r.GetSystemId()), MajorVersion: int(r.GetMajorVersion()),
		Position: ToPosition(r.GetPosition()), EndOfWAL: ToPosition(r.GetEndOfWal()), NeedsRebuild: r.GetNeedsRebuild(),
		UnresponsiveFor: toDuration(r.GetUnresponsiveFor()), StalledFor: toDuration(r.GetStalledFor()),
		Upstream: fsm.Revision(r.GetUpstream()), Streaming: r.GetStreaming(), UpstreamSilentFor: toDuration(r.GetUpstreamSilentFor()),
		Abdicated: fsm.Epoch(r.GetAbdicated()), Standbys: Each(r.GetStandbys()[:min(len(r.GetStandbys()), fsm.MaxNodes)], toStandby),
		Confirmed: fsm.Revision(r.GetConfirmed()), ConfirmedAt: ToPosition(r.GetConfirmedAt()), Checkpointed: fsm.Revision(r.GetCheckpointed()), Overridden: r.GetOverridden(),
		Activity: Text(r.GetActivity()), Problem: Text(r.GetProblem()),
	}
}

func fromStandby(s fsm.StandbyReport) *pb.StandbyReport {
	return &pb.StandbyReport{Name: string(s.Name), Flushed: uint64(s.Flushed), OverdueFor: fromDuration(s.OverdueFor)}
}

func toStandby(s *pb.StandbyReport) fsm.StandbyReport {
	return fsm.StandbyReport{Name: fsm.NodeName(s.GetName()), Flushed: fsm.LSN(s.GetFlushed()), OverdueFor: toDuration(s.GetOverdueFor())}
}

// FromAssignment encodes an assignment.
func FromAssignment(a fsm.Assignment) *pb.Assignment {
	return &pb.Assignment{
		Formation: string(a.Formation), FormationId: string(a.FormationID), Revision: uint64(a.Revision), Epoch: uint64(a.Epoch),
		Node: string(a.Node), Slot: string(a.Slot), State: string(a.State),
		Cluster: &pb.Cluster{Database: a.Cluster.Database, SystemId: uint64(a.Cluster.SystemID), MajorVersion: fromInt(a.Cluster.MajorVersion)},
		Peers:   Each(a.Peers, fromPeer), Admitted: a.Admitted, Sync: fromSync(a.Sync), MayRebuild: a.MayRebuild,
		Upstream: &pb.Upstream{Peer: fromPeer(a.Upstream.Peer), Chosen: uint64(a.Upstream.Chosen), Position: FromPosition(a.Upstream.Position)},
		Lease:    &pb.Lease{Timeout: fromDuration(a.Lease.Timeout), Watch: respell[string](a.Lease.Watch), Need: fromInt(a.Lease.Need)},
		Timeline: uint32(a.Timeline), Confirm: uint64(a.Confirm), Checkpoint: uint64(a.Checkpoint),
	}
}

// ToAssignment decodes an assignment.
func ToAssignment(a *pb.Assignment) fsm.Assignment {
	cluster, upstream, lease := a.GetCluster(), a.GetUpstream(), a.GetLease()
	return fsm.Assignment{
		Formation: fsm.FormationName(a.GetFormation()), FormationID: fsm.FormationID(a.GetFormationId()),
		Revision: fsm.Revision(a.GetRevision()), Epoch: fsm.Epoch(a.GetEpoch()),
		Node: fsm.NodeName(a.GetNode()), Slot: fsm.SlotName(a.GetSlot()), State: fsm.State(a.GetState()),
		Cluster: fsm.Cluster{Database: cluster.GetDatabase(), SystemID: fsm.SystemID(cluster.GetSystemId()), MajorVersion: int(cluster.GetMajorVersion())},
		Peers:   Each(a.GetPeers(), toPeer), Admitted: a.GetAdmitted(), Sync: toSync(a.GetSync()), MayRebuild: a.GetMayRebuild(),
		Upstream: fsm.Upstream{Peer: toPeer(upstream.GetPeer()), Chosen: fsm.Revision(upstream.GetChosen()), Position: ToPosition(upstream.GetPosition())},
		Lease:    fsm.Lease{Timeout: toDuration(lease.GetTimeout()), Watch: respell[fsm.NodeName](lease.GetWatch()), Need: int(lease.GetNeed())},
		Timeline: fsm.Timeline(a.GetTimeline()), Confirm: fsm.Revision(a.GetConfirm()), Checkpoint: fsm.Revision(a.GetCheckpoint()),
	}
}
