package wire

import (
	"encoding/json"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/pgbaton/pgbaton/fsm"
	pb "github.com/pgbaton/pgbaton/proto"
)

// FromStatus encodes a status.
func FromStatus(s fsm.Status) *pb.Status {
	return &pb.Status{
		Formation: string(s.Formation), Revision: uint64(s.Revision), Epoch: uint64(s.Epoch), Database: s.Database,
		Primary: string(s.Primary), Quorum: fromSync(s.Quorum), Changing: s.Changing, Settled: s.Settled,
		Diagnosis: s.Diagnosis, Nodes: Each(s.Nodes, fromNode), Settings: Each(s.Settings, FromSetting),
	}
}

// ToStatus decodes a status.
func ToStatus(s *pb.Status) fsm.Status {
	return fsm.Status{
		Formation: fsm.FormationName(s.GetFormation()), Revision: fsm.Revision(s.GetRevision()), Epoch: fsm.Epoch(s.GetEpoch()),
		Database: s.GetDatabase(), Primary: fsm.NodeName(s.GetPrimary()), Quorum: toSync(s.GetQuorum()),
		Changing: s.GetChanging(), Settled: s.GetSettled(),
		Diagnosis: s.GetDiagnosis(), Nodes: Each(s.GetNodes(), toNode), Settings: Each(s.GetSettings(), ToSetting),
	}
}

func fromNode(n fsm.NodeStatus) *pb.NodeStatus {
	return &pb.NodeStatus{
		Name: string(n.Name), Address: fromAddress(n.Address), Reported: string(n.Reported), Assigned: string(n.Assigned),
		Position: FromPosition(n.Position), Lag: uint64(n.Lag),
		CandidatePriority: fromInt(n.CandidatePriority), ReplicationQuorum: n.ReplicationQuorum,
		Reporting: n.Reporting, Healthy: n.Healthy, Activity: n.Activity, Problem: n.Problem,
	}
}

func toNode(n *pb.NodeStatus) fsm.NodeStatus {
	return fsm.NodeStatus{
		Name: fsm.NodeName(n.GetName()), Address: toAddress(n.GetAddress()), Reported: fsm.State(n.GetReported()), Assigned: fsm.State(n.GetAssigned()),
		Position: ToPosition(n.GetPosition()), Lag: fsm.Bytes(n.GetLag()),
		CandidatePriority: int(n.GetCandidatePriority()), ReplicationQuorum: n.GetReplicationQuorum(),
		Reporting: n.GetReporting(), Healthy: n.GetHealthy(), Activity: n.GetActivity(), Problem: n.GetProblem(),
	}
}

// FromSetting encodes a setting.
func FromSetting(s fsm.Setting) *pb.Setting {
	return &pb.Setting{Node: Text(string(s.Node)), Key: Text(s.Key), Value: Text(s.Value)}
}

// ToSetting decodes a setting.
func ToSetting(s *pb.Setting) fsm.Setting {
	return fsm.Setting{Node: fsm.NodeName(s.GetNode()), Key: s.GetKey(), Value: s.GetValue()}
}

// FromRecord encodes an event so that a program that does not know its type can still show it.
func FromRecord(r fsm.Record) *pb.Event {
	details, _ := json.Marshal(r.Event) // It was read from the log's JSON.
	return &pb.Event{
		Revision: uint64(r.Revision), Time: timestamppb.New(r.Time), Formation: string(r.Formation), Actor: r.Actor,
		Type: string(r.Type()), Description: r.Event.String(), Details: string(details),
	}
}
