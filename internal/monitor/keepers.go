package monitor

import (
	"context"
	"net/netip"
	"slices"
	"sync/atomic"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/wire"
	pb "github.com/pgbaton/pgbaton/proto"
)

type keeperService struct {
	pb.UnimplementedKeeperServiceServer
	m *Monitor
}

// keeperStream is one keeper's stream to this monitor.
type keeperStream struct {
	key  fsm.NodeKey
	host netip.Addr
	copy *fsm.Formation

	// A report's sequence number passes through these in turn. The first is under the formation's lock.
	received uint64
	granted  atomic.Uint64
	renewed  bell

	// What was last sent belongs to the handler.
	assigned fsm.Revision
	echoed   uint64
}

func (k keeperService) Register(ctx context.Context, request *pb.RegisterRequest) (*pb.RegisterResponse, error) {
	name, err := parseFormation(request.GetFormation())
	if err != nil {
		return nil, err
	}
	_, err = k.m.command(name, "", func(at moment) ([]fsm.Event, error) {
		events, err := fsm.Register(at.formation, at.heard, at.now, wire.ToRegistration(request))
		if err != nil {
			return nil, err
		}
		admitted, _ := admissions(after(at.formation, at.now, events), at.now, append(at.hosts, callerHost(ctx)))
		return append(events, admitted...), nil
	})
	return &pb.RegisterResponse{}, err
}

func (k keeperService) Attend(stream pb.KeeperService_AttendServer) error {
	requests := listen(stream.Context(), stream.Recv)
	name, s, err := k.m.greetKeeper(stream.Context(), requests.hello().GetHello())
	if err != nil {
		return err
	}
	f, release := k.m.hold(name)
	defer release()
	if err := f.addKeeper(s); err != nil {
		return err
	}
	defer func() { f.removeKeeper(s, k.m.history(name).Formation) }()
	requests.then(func(request *pb.AttendRequest) { k.m.hearKeeper(f, s, request.GetReport()) })
	return k.m.publish(f, requests.ended, s.renewed, func(pulse bool) error {
		response, err := k.m.nextOrders(f, s, pulse)
		if err != nil || !pulse && response.GetAssignment() == nil && response.GetRenewal() == nil {
			return err
		}
		return stream.Send(response)
	})
}

func (m *Monitor) greetKeeper(ctx context.Context, hello *pb.KeeperHello) (fsm.FormationName, *keeperStream, error) {
	if hello.GetKey() == "" || len(hello.GetKey()) > maxKeyBytes {
		return "", nil, errNoHello
	}
	name, err := parseFormation(hello.GetFormation())
	if err != nil {
		return "", nil, err
	}
	s := &keeperStream{key: fsm.NodeKey(hello.GetKey()), host: callerHost(ctx), renewed: newBell()}
	s.copy, err = wire.ToCopy(name, hello.GetCopy())
	// While the log is in doubt, a keeper whose copy cannot be read must not count as heard.
	if logged := m.history(name).Formation; err != nil && (logged.Revision == 0 || logged.Recovery != nil) {
		return "", nil, refuse(fsm.NotNow, "the monitor needs this keeper's copy of formation %s, and %s", name, err)
	}
	return name, s, nil
}

func (f *formation) addKeeper(s *keeperStream) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.keepers) >= maxKeeperStreams {
		return refuse(fsm.NotNow, "%d keepers of formation %s are connected, which is the most allowed\n  stop those that are not its nodes", maxKeeperStreams, f.name)
	}
	f.keepers = append(f.keepers, s)
	return nil
}

func (f *formation) removeKeeper(s *keeperStream, logged fsm.Formation) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.keepers = slices.DeleteFunc(f.keepers, func(other *keeperStream) bool { return other == s })
	f.forgetStrangers(&logged)
}

func (m *Monitor) hearKeeper(f *formation, s *keeperStream, report *pb.Report) {
	if first, r := f.hear(s, report.GetSequence(), wire.ToReport(report)), m.reign.Load(); first && r != nil {
		r.unrenewed.ring()
	}
}

// nextOrders reads the grant before the log, so a renewal is never ahead of the assignment that goes with it.
func (m *Monitor) nextOrders(f *formation, s *keeperStream, pulse bool) (response *pb.AttendResponse, err error) {
	response = &pb.AttendResponse{}
	if pulse {
		response.Group = m.group()
	}
	granted, leading := s.granted.Load(), m.reign.Load() != nil
	logged := m.history(f.name).Formation
	assignment, assigned := logged.Assignment(s.key)
	if !leading || !assigned {
		return response, nil
	}
	if assignment.Revision != s.assigned {
		s.assigned, s.echoed = assignment.Revision, 0
		response.Assignment = wire.FromAssignment(assignment)
		response.Copy, err = wire.FromCopy(logged)
	}
	if granted != s.echoed {
		s.echoed, response.Renewal = granted, &pb.Renewal{Sequence: granted, Revision: uint64(s.assigned)}
	}
	if pulse {
		response.Positions = f.positions(&logged)
	}
	return response, err
}

func (f *formation) positions(logged *fsm.Formation) map[string]*pb.Position {
	f.mu.Lock()
	defer f.mu.Unlock()
	positions := make(map[string]*pb.Position, len(logged.Nodes))
	for _, n := range logged.Nodes {
		if position := f.heard[n.Key].Report.Position; position.Known() {
			positions[string(n.Name)] = wire.FromPosition(position)
		}
	}
	return positions
}
