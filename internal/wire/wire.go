// Package wire translates between fsm's types and the messages of the gRPC API.
// It holds what both ends must agree on, and does no I/O.
package wire

import (
	"math"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/pgbaton/pgbaton/fsm"
	pb "github.com/pgbaton/pgbaton/proto"
)

const (
	// MaxRequestBytes bounds a message to a monitor. The largest is a keeper's copy of its formation.
	MaxRequestBytes = 512 << 10
	// MaxResponseBytes bounds a message from a monitor. The largest is the status of every formation.
	MaxResponseBytes = 64 << 20
	// WindowBytes is the flow-control window. A fixed one spares every heartbeat a ping to measure the link.
	WindowBytes = 1 << 20
	// RouterHeartbeat is how often a router reports when nothing changes.
	RouterHeartbeat = 250 * time.Millisecond
)

// Each converts a list, and keeps an empty one nil.
func Each[From, To any](list []From, convert func(From) To) (converted []To) {
	for _, item := range list {
		converted = append(converted, convert(item))
	}
	return converted
}

func respell[To, From ~string](list []From) []To {
	return Each(list, func(s From) To { return To(s) })
}

func fromDuration(d time.Duration) *durationpb.Duration {
	if d == 0 {
		return nil
	}
	return durationpb.New(d)
}

// A negative duration would put a sign of life in the future.
func toDuration(d *durationpb.Duration) time.Duration { return max(d.AsDuration(), 0) }

// fromInt saturates, so that a value out of range stays out of range.
func fromInt(n int) int32 { return int32(min(max(n, math.MinInt32), math.MaxInt32)) }

// FromPosition encodes a position.
func FromPosition(p fsm.Position) *pb.Position {
	if p == (fsm.Position{}) {
		return nil
	}
	return &pb.Position{Timeline: uint32(p.Timeline), Lsn: uint64(p.LSN)}
}

// ToPosition decodes a position.
func ToPosition(p *pb.Position) fsm.Position {
	return fsm.Position{Timeline: fsm.Timeline(p.GetTimeline()), LSN: fsm.LSN(p.GetLsn())}
}

func fromAddress(a fsm.Address) *pb.Address { return &pb.Address{Host: a.Host, Port: uint32(a.Port)} }

// toAddress turns a port out of range into 0, which no check lets through.
func toAddress(a *pb.Address) fsm.Address {
	if a.GetPort() > math.MaxUint16 {
		return fsm.Address{Host: a.GetHost()}
	}
	return fsm.Address{Host: a.GetHost(), Port: uint16(a.GetPort())}
}

func fromPeer(p fsm.Peer) *pb.Peer {
	return &pb.Peer{Name: string(p.Name), Slot: string(p.Slot), Address: fromAddress(p.Address)}
}

func toPeer(p *pb.Peer) fsm.Peer {
	return fsm.Peer{Name: fsm.NodeName(p.GetName()), Slot: fsm.SlotName(p.GetSlot()), Address: toAddress(p.GetAddress())}
}

func fromSync(s fsm.Sync) *pb.Sync {
	return &pb.Sync{Members: respell[string](s.Members), K: fromInt(s.K)}
}

func toSync(s *pb.Sync) fsm.Sync {
	return fsm.Sync{Members: respell[fsm.NodeName](s.GetMembers()), K: int(s.GetK())}
}

// FromTopology encodes a topology.
func FromTopology(id fsm.FormationID, t fsm.Topology) *pb.Topology {
	return &pb.Topology{
		FormationId: string(id), Revision: uint64(t.Revision), Epoch: uint64(t.Epoch),
		Primary: fromPeer(t.Primary), Reason: t.Reason, Standbys: Each(t.Standbys, fromPeer),
		Drain: uint64(t.Drain), DrainFor: durationpb.New(t.DrainFor),
	}
}

// ToTopology decodes a topology.
func ToTopology(t *pb.Topology) fsm.Topology {
	return fsm.Topology{
		Revision: fsm.Revision(t.GetRevision()), Epoch: fsm.Epoch(t.GetEpoch()),
		Primary: toPeer(t.GetPrimary()), Reason: t.GetReason(), Standbys: Each(t.GetStandbys(), toPeer),
		Drain: fsm.Revision(t.GetDrain()), DrainFor: t.GetDrainFor().AsDuration(),
	}
}
